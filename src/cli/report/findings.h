/* findings.h: what one process's stats on one device mean, and what to do. */
#pragma once

#include "cli/report/leaks.h"

/* The most severe comes first. */
enum finding_kind {
	FINDING_OUT_OF_MEMORY,
	FINDING_KILLED,
	FINDING_LEAK,
	FINDING_FRAGMENTATION,
	FINDING_FRAMEWORK_CACHE,
	FINDING_SPILL,
	FINDING_REFUSALS,
	FINDING_WAITS,
	FINDING_PAGE_MOVES,
	FINDING_SLOW_FREES,
	FINDING_ROOM_TO_SPARE,
	FINDING_NOT_JUDGED,
};

/* The kinds before this one are problems, and the others are remarks. */
#define FINDING_FIRST_REMARK FINDING_REFUSALS

struct finding {
	enum finding_kind kind;
	char *text;   /* Owned. */
	char *advice; /* Owned. */
	const char
		*cure; /* Its entry in the table. Empty for an older log's. */
	struct leak leak;
};

struct findings {
	struct finding *list; /* Owned, and in order of kind. */
	size_t count;
};

/* The words that JSON has for the kinds. */
extern const char *const finding_names[];

struct findings findings_of(const struct process_device *device);
bool findings_have(const struct findings *findings, enum finding_kind kind);
void findings_destroy(struct findings *findings);
