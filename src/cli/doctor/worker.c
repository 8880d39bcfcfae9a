#include "cli/doctor/worker.h"

#include "cli/doctor/fixture.h"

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
