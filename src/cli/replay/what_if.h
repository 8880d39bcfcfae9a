/* what_if.h: finds the smallest card in each mode, and chooses between them. */
#pragma once

#include "cli/replay/session.h"

enum what_if_row {
	WHAT_IF_STOCK,
	WHAT_IF_ELASTIC,
	WHAT_IF_TAKEOVER,
	WHAT_IF_NAIVE_BEST_FIT,
	WHAT_IF_FIXED,
	WHAT_IF_ROW_COUNT,
};

struct what_if_mode {
	const char *name;
	const char *settings; /* What a job sets to get it. */
	const char *growth_mode;
	const char *framework;
	enum play_calls calls;
};

extern const struct what_if_mode what_if_modes[WHAT_IF_ROW_COUNT];

struct what_if {
	uint64_t card_bytes[WHAT_IF_ROW_COUNT]; /* 0 if none was found. */
	/* Stock fits this card and each larger one; or 0 if not known. */
	uint64_t safe_stock_bytes;
	/* It has no card only if no row has. */
	enum what_if_row best;
};

/* Returns false if a play went wrong. The session then says how. */
bool what_if_compare(struct session *session, struct what_if *result);

void what_if_print_text(const struct replay_report *report,
			const struct what_if *result);
void what_if_print_json(const struct replay_report *report,
			const struct what_if *result);
