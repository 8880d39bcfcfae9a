/*
 * advice_table.h: every cure that the log and the command can name, with its
 * cost. advice.h chooses among them. Nothing here allocates.
 */
#pragma once

#include <stdint.h>

#define ADVICE_TEXT_BYTES 1024

enum advice_id {
	ADVICE_NONE,
	/* Free memory that the job holds, but cannot use. */
	ADVICE_PAGE_CACHE,
	ADVICE_EXPAND_SEGMENTS,
	ADVICE_LEAVE_ARENA,
	ADVICE_EMPTY_CACHE,
	ADVICE_MAP_PAGES,
	ADVICE_SMALLER_PAGES,
	ADVICE_GROUP_BLOCKS,
	ADVICE_FREE_BEFORE_CAPTURE,
	/* Limits. */
	ADVICE_RAISE_CAP,
	ADVICE_RAISE_PYTORCH_LIMIT,
	ADVICE_RAISE_TENSORFLOW_LIMIT,
	ADVICE_RAISE_JAX_LIMIT,
	ADVICE_LOWER_CAP,
	/* The card. */
	ADVICE_RAISE_PRIORITY,
	ADVICE_NEIGHBOUR_RELEASE,
	ADVICE_NEIGHBOUR_SLEEP,
	ADVICE_NEIGHBOUR_CACHE,
	ADVICE_NEIGHBOUR_BUSY,
	ADVICE_NEIGHBOUR_UNKNOWN,
	ADVICE_LARGER_CARD,
	/* Leaks. */
	ADVICE_FIX_LINE,
	ADVICE_FIND_LINE,
	ADVICE_FIX_LEAK,
	/* Time. */
	ADVICE_DEFER_FREES,
	ADVICE_MORE_ROOM,
	/* What a report lacks. */
	ADVICE_LOG_SAMPLES,
	ADVICE_KEEP_STATE,
	ADVICE_END_BY_SIGTERM,
	ADVICE_COUNT,
};

/* What an entry's words leave open. Text may be NULL where they do not ask. */
struct advice_values {
	const char *settings;
	const char *who;
	uint64_t size_bytes;
	const char *remark; /* A further clause of the cure, or NULL. */
};

struct advice {
	enum advice_id id;
	/* It goes on from the word "try", and ends in "; cost: ...". */
	char text[ADVICE_TEXT_BYTES];
};

struct advice advice_make(enum advice_id id, struct advice_values values);

/* The entry's name in JSON. */
const char *advice_name(enum advice_id id);
