/*
 * ledger.h: the file in which the processes on one card see each other.
 *
 * Each member owns one entry and writes nothing else, and no lock is ever
 * waited for, so a member that is stopped or killed at any moment delays
 * nobody. A entry is taken by a file lock, which the kernel drops when its
 * holder dies. The file is read and written by system calls, so damage cannot
 * fault a member.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define LEDGER_ENTRIES 1024

/* The file is an array of these. An empty entry is all zeros. */
struct ledger_entry {
	uint64_t group; /* A hash of its name, or 0. */
	uint64_t limit_bytes;
	uint64_t charged_bytes;
	uint64_t asked;    /* The number of its latest request for memory. */
	uint64_t answered; /* The highest request that it has dealt with. */
	uint64_t unused[2];
	uint64_t check; /* Tells a whole entry from a torn or damaged one. */
};

/* The owner locks. */
struct ledger {
	char path[PATH_MAX + 128];
	int index;
	struct ledger_entry own;
	void *anchor; /* A mapping that keeps the entry's lock. */
	ino_t inode;
	/* The other entries as last read. A damaged one is zeroed. */
	struct ledger_entry others[LEDGER_ENTRIES];
	int entry_count;
	/* A live member's entry was being written, or is damaged. */
	bool has_unreadable_entry;
};

/* These return 0 or an errno value. */
int ledger_join(struct ledger *ledger, const char *folder, const char *card);

/* Writes the own entry, and only then reads the others. */
int ledger_exchange(struct ledger *ledger);

/* Does an exchange, and then empties the entries of the dead. */
int ledger_sweep(struct ledger *ledger);

/* The highest number that the others have asked with, or also answered. */
uint64_t ledger_newest_request(const struct ledger *ledger,
			       bool counts_answers);
