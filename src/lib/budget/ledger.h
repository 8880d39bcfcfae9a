/*
 * ledger.h: the file in which the processes on one card see each other.
 *
 * Each member owns one seat and writes nothing else, and no lock is ever waited
 * for, so a member that is stopped or killed at any moment delays nobody. A
 * seat is taken by a file lock, which the kernel drops when its holder dies.
 * The file is read and written by system calls, so damage cannot fault a
 * member.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define ROSTER_SEATS 1024

/* The file is an array of these. An empty seat is all zeros. */
struct seat {
	uint64_t group; /* A hash of its name, or 0. */
	uint64_t limit_bytes;
	uint64_t charged_bytes;
	uint64_t asked;    /* The number of its latest request for memory. */
	uint64_t answered; /* The highest request that it has dealt with. */
	uint64_t unused[2];
	uint64_t check; /* Tells a whole seat from a torn or damaged one. */
};

/* The owner locks. */
struct roster {
	char path[PATH_MAX + 128];
	int index;
	struct seat own;
	void *anchor; /* A mapping that keeps the seat's lock. */
	ino_t inode;
	/* The other seats as last read, with a damaged one's figures zeroed. */
	struct seat others[ROSTER_SEATS];
	int seat_count;
	/* A live member's seat was being written, or is damaged. */
	bool has_unreadable_seat;
};

/* These return 0 or an errno value. */
int roster_join(struct roster *roster, const char *folder, const char *card);

/* Writes the own seat, and only then reads the others. */
int roster_exchange(struct roster *roster);

/* Does an exchange, and then empties the seats of the dead. */
int roster_sweep(struct roster *roster);
