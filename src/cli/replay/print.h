/* print.h: prints how a replay went, for people or as JSON. */
#pragma once

#include "cli/replay/player.h"

enum replay_search {
	REPLAY_ONCE,
	REPLAY_FIND_CARD,
	REPLAY_FIND_LIMIT,
};

struct replay_report {
	const char *trace_name;
	const struct trace_totals *totals;
	enum play_calls calls;
	struct play_result result; /* Of the last attempt. */
	enum replay_search search;
	unsigned attempts;
	uint64_t smallest_bytes; /* 0 if the search found nothing. */
	bool is_snapshot;
	uint64_t recorded_bytes; /* The most that a snapshot's PyTorch held. */
};

/* One line of a what-if. */
struct replay_mode {
	enum play_calls calls;
	const char *growth_mode;
	uint64_t card_bytes; /* The smallest that fits, or 0. */
};

/* The words for --calls, by enum play_calls, and then NULL. */
extern const char *const replay_calls_names[];

void replay_print_text(const struct replay_report *report);
void replay_print_json(const struct replay_report *report);

void replay_print_modes_text(const struct replay_report *report,
			     const struct replay_mode *modes, size_t count);
void replay_print_modes_json(const struct replay_report *report,
			     const struct replay_mode *modes, size_t count);
