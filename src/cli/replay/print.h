/* print.h: prints how a replay went, for people or as JSON. */
#pragma once

#include "cli/replay/player.h"
#include "cli/replay/unseen.h"

enum replay_search {
	REPLAY_ONCE,
	REPLAY_FIND_CARD,
	REPLAY_FIND_LIMIT,
};

struct replay_report {
	const char *trace_name;
	const struct trace *trace;
	struct unseen unseen;
	enum play_calls calls;
	struct play_result result; /* Of the last attempt. */
	enum replay_search search;
	unsigned attempts;
	uint64_t smallest_bytes; /* 0 if the search found nothing. */
	bool is_takeover;        /* Of PyTorch's tensors. */
};

/* The words for --calls, by enum play_calls, and then NULL. */
extern const char *const replay_calls_names[];

void replay_print_text(const struct replay_report *report);
void replay_print_json(const struct replay_report *report);

/* The parts that a what-if shares. */
double replay_over_peak_percent(const struct replay_report *report,
				uint64_t size_bytes);
void replay_print_trace_name(const struct replay_report *report);
struct json replay_begin_json(const char *type,
			      const struct replay_report *report);
/* `size_bytes` is 0 if the search found nothing. */
void replay_add_smallest(struct json object, const struct replay_report *report,
			 uint64_t size_bytes);
