#include "cli/doctor/worker.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/doctor/fixture.h"

_Static_assert(sizeof(struct outcome) <= PIPE_BUF,
	       "an outcome crosses the pipe in one piece");

static struct outcome outcome;

static void
send_outcome(enum verdict verdict, bool is_last)
{
	outcome.verdict = verdict;
	outcome.is_workers_last = is_last;
	outcome.card = card.facts;
	if (write(STDOUT_FILENO, &outcome, sizeof(outcome)) != sizeof(outcome))
		_exit(CLI_SYSTEM);
	outcome = (struct outcome){0};
}

enum verdict
conclude(enum verdict verdict, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(outcome.detail, sizeof(outcome.detail), format, arguments);
	va_end(arguments);
	return verdict;
}

void
fail_check(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(outcome.detail, sizeof(outcome.detail), format, arguments);
	va_end(arguments);
	send_outcome(VERDICT_FAILED, true);
	_exit(CLI_OK);
}

void
expect_result(CUresult result, CUresult expected, const char *call)
{
	if (result == expected)
		return;
	/* That says nothing of the rule: the card is in use. */
	if (result == CUDA_ERROR_OUT_OF_MEMORY && fixture_card_is_full()) {
		send_outcome(conclude(VERDICT_SKIPPED,
				      "the card has too little free memory"),
			     true);
		_exit(CLI_OK);
	}
	fail_check("%s gave %s, not %s", call, card_error_name(result),
		   card_error_name(expected));
}

void
note_latency(const struct latency *latency)
{
	if (outcome.latency_count == OUTCOME_MAX_LATENCIES)
		fail_check("the check has too many figures");
	outcome.latencies[outcome.latency_count++] = *latency;
}

static enum verdict
make_check(const struct check *check, int ordinal)
{
	if (check->needs_no_card)
		return check->run();
	static const char *skip_reason;
	if (!skip_reason && !card.facts.is_known)
		skip_reason = card_open(ordinal);
	if (skip_reason)
		return conclude(VERDICT_SKIPPED, "%s", skip_reason);
	for (int i = 0; i < FEATURE_COUNT; i++)
		if (check->needs & ~card.facts.features & 1u << i)
			return conclude(VERDICT_SKIPPED, "needs %s",
					feature_names[i].text);

	enum verdict verdict = check->run();
	if (!check->ends_worker && verdict != VERDICT_FAILED)
		fixture_clear();
	return verdict;
}

enum cli_status
worker_run(int ordinal, size_t first)
{
	if (first >= check_count)
		return CLI_USAGE;
	bool is_last = false;
	for (const struct check *check = &checks[first]; !is_last; check++) {
		enum verdict verdict = make_check(check, ordinal);
		is_last = verdict == VERDICT_FAILED || check->ends_worker ||
			  check + 1 == checks + check_count ||
			  check[1].setting != check->setting;
		send_outcome(verdict, is_last);
	}
	return CLI_OK;
}
