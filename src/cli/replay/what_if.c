#include "cli/replay/what_if.h"

#include "cli/replay/stock.h"

/* A mode that changes more of the job must save more than this share. */
#define WORTHWHILE_PERCENT 2

/* With a floor both kinds of call use the same backing, so one is enough. */
const struct what_if_mode what_if_modes[WHAT_IF_ROW_COUNT] = {
	[WHAT_IF_STOCK] = {"stock", "", "auto_growth", "cooperate",
			   PLAY_MALLOC},
	[WHAT_IF_ELASTIC] = {"elastic", "GROWTH_MODE=elastic", "elastic",
			     "auto", PLAY_MALLOC},
	[WHAT_IF_TAKEOVER] = {"takeover", "POOL_FRAMEWORK=takeover",
			      "auto_growth", "takeover", PLAY_ASYNC},
	[WHAT_IF_NAIVE_BEST_FIT] =
		{"naive_best_fit",
		 "GROWTH_MODE=naive_best_fit POOL_FRAMEWORK=takeover",
		 "naive_best_fit", "takeover", PLAY_ASYNC},
	[WHAT_IF_FIXED] = {"fixed", "GROWTH_MODE=fixed POOL_FRAMEWORK=takeover",
			   "fixed", "takeover", PLAY_ASYNC},
};

static void
begin_mode(struct session *session, const struct what_if_mode *mode)
{
	bool has_tensors = session->trace.totals.tensors > 0;

	cli_set_variable("GROWTH_MODE", mode->growth_mode);
	cli_set_variable("POOL_FRAMEWORK", mode->framework);
	session->mode_name = mode->name;
	session->report.calls = mode->calls;
	session->report.attempts = 0;
	session->report.smallest_bytes = 0;
	session->settings.calls = mode->calls;
	session->settings.tensors = !has_tensors ? PLAY_TENSORS_AS_BLOCKS
				    : mode->calls == PLAY_ASYNC
					    ? PLAY_TENSORS_TAKEN_OVER
					    : PLAY_TENSORS_CACHED;
}

/* A play of the model's answer checks it, and brings in the user's cap. */
static bool
search_stock(struct session *session, struct what_if *result)
{
	struct stock_cards cards = stock_find_cards(&session->trace);
	struct replay_report *report = &session->report;

	if (session->trace.totals.allocator.is_expandable) {
		if (cards.smallest_bytes <= session_bound_bytes(session))
			report->smallest_bytes = cards.smallest_bytes;
		return false;
	}
	session_search(session, cards.smallest_bytes);
	if (report->smallest_bytes == cards.smallest_bytes)
		result->safe_stock_bytes = cards.safe_bytes;
	return true;
}

static bool
is_worthwhile(uint64_t card_bytes, uint64_t instead_of_bytes)
{
	return card_bytes > 0 &&
	       (instead_of_bytes == 0 ||
		card_bytes + card_bytes / 100 * WORTHWHILE_PERCENT <
			instead_of_bytes);
}

static enum what_if_row
choose(const struct trace *trace, const struct what_if *result)
{
	enum what_if_row best = WHAT_IF_STOCK;
	uint64_t best_bytes = result->safe_stock_bytes
				      ? result->safe_stock_bytes
				      : result->card_bytes[WHAT_IF_STOCK];

	if (is_worthwhile(result->card_bytes[WHAT_IF_ELASTIC], best_bytes)) {
		best = WHAT_IF_ELASTIC;
		best_bytes = result->card_bytes[best];
	}
	/* Only a framework can be taken over, and not with all its features. */
	bool suits_takeover = trace->totals.tensors > 0 &&
			      !trace->totals.has_private_pools &&
			      !trace->gaps.may_use_mempool;
	/* It alone starts without a recorded layout, which flatters it. */
	suits_takeover &= trace->gaps.earlier_held_bytes == 0;
	if ((suits_takeover || best_bytes == 0) &&
	    is_worthwhile(result->card_bytes[WHAT_IF_TAKEOVER], best_bytes))
		best = WHAT_IF_TAKEOVER;
	return best;
}

bool
what_if_compare(struct session *session, struct what_if *result)
{
	const struct preload_choice given = session->choice;

	*result = (struct what_if){0};
	for (int row = 0; row < WHAT_IF_ROW_COUNT; row++) {
		bool has_played = true;
		session->choice = given;
		begin_mode(session, &what_if_modes[row]);
		if (row == WHAT_IF_STOCK && session->trace.totals.tensors > 0)
			has_played = search_stock(session, result);
		else
			session_search(session, 0);

		enum play_outcome outcome = session->report.result.outcome;
		if (has_played && (session->status != CLI_OK ||
				   (outcome != PLAY_COMPLETED &&
				    outcome != PLAY_OUT_OF_MEMORY)))
			return false;
		result->card_bytes[row] = session->report.smallest_bytes;
	}
	result->best = choose(&session->trace, result);
	return true;
}
