/*
 * status_table.h: the ledger's second part, which has a status for each entry.
 *
 * It lies beyond all that the first release reads. A member writes there only
 * if it has something to say, so the file is usually short. A status counts
 * while its owner holds the lock on it and keeps writing it. One that is absent
 * stands for a member of normal priority that offers nothing.
 *
 * The owner locks. A member makes these calls on the file thread.
 */
#pragma once

#include <stdatomic.h>

#include "budget/file_thread.h"
#include "budget/status.h"

#define STATUS_COUNT 1024

/* The entries end here. */
#define STATUS_TABLE_OFFSET 65536

/* It starts zeroed, but for `own`. */
struct status_table {
	struct status own;
	bool is_in_file;
	/* These two are as last read, and need no lock. */
	atomic_bool has_others;
	atomic_bool has_higher_priority;
	int count;
	struct status others[STATUS_COUNT];
	uint64_t changed_ms[STATUS_COUNT]; /* By our own clock. */
	struct status read[STATUS_COUNT];
};

/* For a member that has just locked the entry of that number. */
void status_table_take(struct status_table *table, const struct own_file *file,
		       int index);

void status_table_write(struct status_table *table, const struct own_file *file,
			int index);

/* `exists` says whether the file reaches that far. */
void status_table_read(struct status_table *table, const struct own_file *file,
		       int own_index, bool exists);

/* NULL for an empty status, and for that of a stopped member. It needs no file.
 */
const struct status *status_table_at(const struct status_table *table,
				     int index);
