/* unseen.h: what a trace cannot show of its job, and what is assumed instead.
 */
#pragma once

#include "cli/trace/trace.h"
#include "cli/util/json.h"

#define UNSEEN_LIMIT 16

struct unseen {
	size_t count;
	struct unseen_note {
		const char *kind; /* Its name in JSON. */
		uint64_t line;    /* Or 0. */
		char *text;       /* Owned. */
	} notes[UNSEEN_LIMIT];
};

/* What a replay does, which decides what matters to it. */
enum unseen_use {
	UNSEEN_FOR_PLAY,
	UNSEEN_FOR_SEARCH, /* It grants the last refusals. */
	UNSEEN_FOR_WHAT_IF,
};

struct unseen unseen_of(const struct trace *trace, enum unseen_use use);

/* On standard error. */
void unseen_warn(const struct unseen *unseen, const char *trace_name);

void unseen_add_json(const struct unseen *unseen, struct json root);

void unseen_destroy(struct unseen *unseen);
