/* The cap, and the limit of a group whose members are all in this process. */
#include "unit.h"

#include <stdlib.h>

#include "base/units.h"
#include "budget/budget.h"
#include "budget/requests.h"

static char folder[] = "/tmp/vrampool-budget-XXXXXX";

static void
a_reservation_counts_against_the_cap_but_not_the_peak(void **state)
{
	(void)state;
	struct budget budget;
	budget_init(&budget, 8 * GIB, GIB);
	assert_true(budget_reserve(&budget, 600 * MIB));
	assert_false(budget_reserve(&budget, 600 * MIB));
	budget_commit(&budget, 600 * MIB, 0);
	assert_int_equal(budget.peak_held_bytes, 0);

	assert_true(budget_reserve(&budget, GIB));
	budget_commit(&budget, GIB, 700 * MIB);
	budget_release(&budget, 200 * MIB);
	assert_int_equal(budget_available_bytes(&budget), 524 * MIB);
	assert_int_equal(budget.peak_held_bytes, 700 * MIB);
}

static void
overhead_counts_only_under_a_cap_and_managed_memory_never(void **state)
{
	(void)state;
	struct budget budget;
	budget_init(&budget, 8 * GIB, 8 * GIB);
	budget_set_overhead(&budget, 300 * MIB);
	assert_int_equal(budget_available_bytes(&budget), 8 * GIB);

	budget_init(&budget, 8 * GIB, GIB);
	budget_set_overhead(&budget, 300 * MIB);
	budget_add_managed(&budget, 4 * GIB);
	assert_false(budget_reserve(&budget, 724 * MIB + 1));
	assert_true(budget_reserve(&budget, 724 * MIB));
}

static void
join(struct budget *budget, const char *card, const char *group,
     uint64_t limit_bytes)
{
	budget_init(budget, 8 * GIB, 8 * GIB);
	assert_int_equal(group_join(folder, card, group, limit_bytes,
				    &budget->neighbours),
			 0);
}

static void
a_group_is_held_to_the_lowest_of_its_limits(void **state)
{
	(void)state;
	struct budget budgets[3];
	join(&budgets[0], "limits", "ours", 2 * GIB);
	join(&budgets[1], "limits", "ours", GIB);
	join(&budgets[2], "limits", "theirs", GIB);
	assert_true(budget_reserve(&budgets[2], GIB));
	assert_true(budget_reserve(&budgets[1], 600 * MIB));
	assert_false(budget_reserve(&budgets[0], 425 * MIB));
	assert_int_equal(budgets[0].charged_bytes, 0);
	assert_int_equal(budget_group_bytes(&budgets[0]), 600 * MIB);

	budget_commit(&budgets[1], 600 * MIB, 0);
	assert_true(budget_reserve(&budgets[0], GIB));
	for (int i = 0; i < 3; i++)
		free(budgets[i].neighbours);
}

static void
a_request_is_open_until_every_neighbour_has_answered(void **state)
{
	(void)state;
	struct budget budgets[3];
	join(&budgets[0], "requests", "", 0);
	struct neighbours *asker = budgets[0].neighbours;
	assert_int_equal(requests_ask(asker), 0);
	join(&budgets[1], "requests", "", 0);
	join(&budgets[2], "requests", "", 0);

	uint64_t request = requests_ask(asker);
	for (int i = 1; i < 3; i++) {
		struct neighbours *other = budgets[i].neighbours;
		assert_false(requests_have_answered(asker, request));
		assert_int_equal(requests_unanswered(other), request);
		requests_answer(other, request);
		assert_int_equal(requests_unanswered(other), 0);
		free(other);
	}
	assert_true(requests_have_answered(asker, request));
	free(asker);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_reservation_counts_against_the_cap_but_not_the_peak),
		cmocka_unit_test(
			overhead_counts_only_under_a_cap_and_managed_memory_never),
		cmocka_unit_test(a_group_is_held_to_the_lowest_of_its_limits),
		cmocka_unit_test(
			a_request_is_open_until_every_neighbour_has_answered),
	};
	if (!mkdtemp(folder))
		return 1;
	int failures = cmocka_run_group_tests(tests, NULL, NULL);
	return remove_folder(folder) != 0 || failures;
}
