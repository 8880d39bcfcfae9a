#include "cli/doctor/expect.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/units.h"

/* More than any check takes. */
#define ENOUGH_BYTES (192 * MIB)

_Static_assert(sizeof(struct outcome) <= PIPE_BUF,
	       "an outcome crosses the pipe in one piece");

static struct outcome outcome;

void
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

static bool
card_is_full(void)
{
	size_t free_bytes;
	size_t total_bytes;
	return card.cuMemGetInfo(&free_bytes, &total_bytes) == CUDA_SUCCESS &&
	       free_bytes < ENOUGH_BYTES;
}

void
expect_result(CUresult result, CUresult expected, const char *call)
{
	if (result == expected)
		return;
	/* That says nothing of the rule: the card is in use. */
	if (result == CUDA_ERROR_OUT_OF_MEMORY && card_is_full()) {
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
