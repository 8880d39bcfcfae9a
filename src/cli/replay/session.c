#include "cli/replay/session.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "cli/replay/search.h"

/* Without a bound from the user, leave room for a small POOL_FRACTION. */
#define SEARCH_HEADROOM_FACTOR 16
#define SEARCH_MOST_BYTES (1024 * GIB)

void
session_play(struct session *session)
{
	session->status =
		attempt_play(&session->trace, &session->settings,
			     &session->choice, &session->report.result);
}

static void
play_at_size(struct session *session, uint64_t size_bytes)
{
	if (session->report.search == REPLAY_FIND_CARD) {
		for (int i = 0; i < session->choice.card_count; i++)
			session->choice.card_bytes[i] = size_bytes;
	} else {
		char *limit = cli_format("%" PRIu64, size_bytes);
		cli_set_variable("POOL_LIMIT", limit);
		free(limit);
	}
	session_play(session);
}

static void
show_progress(const struct session *session, uint64_t size_bytes)
{
	if (clock_now_us() >= session->quiet_until_us)
		cli_say("%s, try %u: %" PRIu64 " MiB %s",
			session->mode_name
				? session->mode_name
				: replay_calls_names[session->settings.calls],
			session->report.attempts, size_bytes / MIB,
			session->report.result.outcome == PLAY_COMPLETED
				? "fits"
				: "does not fit");
}

static enum search_verdict
try_size(uint64_t size_bytes, void *context)
{
	struct session *session = context;

	session->report.attempts++;
	play_at_size(session, size_bytes);
	if (session->status != CLI_OK)
		return SEARCH_STOP;
	show_progress(session, size_bytes);
	if (session->report.result.outcome == PLAY_OUT_OF_MEMORY)
		return SEARCH_TOO_SMALL;
	return session->report.result.outcome == PLAY_COMPLETED ? SEARCH_FITS
								: SEARCH_STOP;
}

uint64_t
session_bound_bytes(const struct session *session)
{
	uint64_t peak_bytes = trace_card_peak_bytes(&session->trace.totals);
	uint64_t given_bytes = 0;
	for (int i = 0; i < session->choice.card_count; i++)
		given_bytes =
			max_u64(given_bytes, session->choice.card_bytes[i]);
	if (given_bytes)
		return given_bytes;
	if (peak_bytes >= SEARCH_MOST_BYTES / SEARCH_HEADROOM_FACTOR)
		return max_u64(SEARCH_MOST_BYTES, peak_bytes);
	return peak_bytes * SEARCH_HEADROOM_FACTOR + GIB;
}

/* Sets a variable, and returns a copy of its old value or NULL. */
static char *
swap_variable(const char *name, const char *value)
{
	const char *old = getenv(name);
	char *copy = old ? cli_format("%s", old) : NULL;
	cli_set_variable(name, value);
	return copy;
}

static void
restore_variable(const char *name, char *old)
{
	cli_set_variable(name, old);
	free(old);
}

/* The background thread makes plays differ a little, so a size may now fail. */
static void
confirm(struct session *session, uint64_t size_bytes, uint64_t most_bytes)
{
	const struct play_result *result = &session->report.result;

	most_bytes = round_down(most_bytes, SEARCH_STEP_BYTES);
	play_at_size(session, size_bytes);
	for (uint64_t step = SEARCH_STEP_BYTES;
	     session->status == CLI_OK &&
	     result->outcome == PLAY_OUT_OF_MEMORY && size_bytes < most_bytes;
	     step *= 2) {
		size_bytes = min_u64(size_bytes + step, most_bytes);
		try_size(size_bytes, session);
	}
	if (session->status == CLI_OK && result->outcome == PLAY_COMPLETED)
		session->report.smallest_bytes = size_bytes;
}

static uint64_t
find_size(struct session *session, uint64_t likely_bytes, uint64_t most_bytes)
{
	uint64_t least_bytes = trace_card_peak_bytes(&session->trace.totals);

	if (likely_bytes > 0 && likely_bytes <= most_bytes) {
		enum search_verdict verdict = try_size(likely_bytes, session);
		if (verdict != SEARCH_TOO_SMALL)
			return verdict == SEARCH_FITS ? likely_bytes : 0;
	}
	return search_smallest(max_u64(least_bytes, likely_bytes), most_bytes,
			       try_size, session);
}

void
session_search(struct session *session, uint64_t likely_bytes)
{
	const struct trace_totals *totals = &session->trace.totals;
	uint64_t most_bytes = session_bound_bytes(session);

	if (session->report.search == REPLAY_FIND_CARD)
		session->choice.card_count =
			(int)min_u64(totals->devices, PRELOAD_MAX_CARDS);

	/* Only a last play, at the size found, writes the log and the trace. */
	char *level = swap_variable("POOL_LOG_LEVEL", "off");
	char *recording = swap_variable("POOL_TRACE", NULL);
	uint64_t size_bytes = find_size(session, likely_bytes, most_bytes);
	restore_variable("POOL_LOG_LEVEL", level);
	restore_variable("POOL_TRACE", recording);
	if (size_bytes && session->mode_name)
		session->report.smallest_bytes = size_bytes;
	else if (size_bytes)
		confirm(session, size_bytes, most_bytes);
}
