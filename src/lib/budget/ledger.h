/*
 * ledger.h: the file in which the processes on one card see each other.
 *
 * Each member owns one entry and writes nothing else, and no lock is ever
 * waited for, so a member that is stopped or killed at any moment delays
 * nobody. An entry is taken by a file lock, which the kernel drops when its
 * holder dies. The file is read and written by system calls, so damage cannot
 * fault a member. A member of a group also keeps its charge as a claim, which
 * outlasts any damage.
 */
#pragma once

#include <limits.h>

#include "budget/claims.h"
#include "budget/status_table.h"

#define LEDGER_ENTRIES 1024

/* The file begins with an array of these. An empty entry is all zeros. */
struct ledger_entry {
	uint64_t group; /* A hash of its name, or 0. */
	uint64_t limit_bytes;
	uint64_t charged_bytes;
	uint64_t asked;    /* The number of its latest request for memory. */
	uint64_t answered; /* The highest request that it has dealt with. */
	/* The first release leaves these 0, and its check leaves them out. */
	uint32_t claim_tag;
	uint32_t launch; /* See job_key.h. */
	uint32_t family;
	uint32_t floor; /* See siblings.c. */
	uint64_t check; /* Tells a whole entry from a torn or damaged one. */
};

/* It starts zeroed, but for `own`. The owner locks. */
struct ledger {
	char folder[PATH_MAX];
	char card[64];
	char path[PATH_MAX + 128];
	struct own_file file;
	void *anchor; /* A mapping that keeps the entry's lock, or NULL. */
	struct own_file anchored; /* Which file that is. It is closed. */
	int index;
	struct ledger_entry own;

	/* The others. A live one whose entry is lost stays as last read. */
	struct ledger_entry others[LEDGER_ENTRIES];
	bool is_lost[LEDGER_ENTRIES];
	int entry_count;
	int unreadable_count; /* Of the lost: being written, or damaged. */
	struct ledger_entry read[LEDGER_ENTRIES];

	struct status_table statuses;
	struct claims claims;
	bool has_claim; /* The latest exchange could keep and read them. */
};

/* These three return 0, or why the file could not be used. */
int ledger_join(struct ledger *ledger, const char *folder, const char *card);

/* Publishes the own entry, status and claim, and only then reads the others. */
int ledger_exchange(struct ledger *ledger);

/* Does an exchange, and then empties the entries of the dead. */
int ledger_sweep(struct ledger *ledger);

/* Reads the living once, for a process that is no member. It makes nothing. */
void ledger_observe(struct ledger *ledger, const char *folder,
		    const char *card);

/* The highest number that the others have asked with, or also answered. */
uint64_t ledger_newest_request(const struct ledger *ledger,
			       bool counts_answers);
