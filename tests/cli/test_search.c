/* The search for the smallest size, against cards whose answers are known. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cli/replay/search.h"

struct model {
	uint64_t needed_bytes;
	uint64_t
		unlucky_steps; /* Multiples of this many steps fail. 0: none. */
	int stop_at_try;
	int tries;
};

static bool
fits(const struct model *model, uint64_t size_bytes)
{
	return size_bytes >= model->needed_bytes &&
	       (!model->unlucky_steps ||
		size_bytes / SEARCH_STEP_BYTES % model->unlucky_steps);
}

static enum search_verdict
try_size(uint64_t size_bytes, void *context)
{
	struct model *model = context;

	assert_true(size_bytes > 0 && size_bytes % SEARCH_STEP_BYTES == 0);
	if (++model->tries == model->stop_at_try)
		return SEARCH_STOP;
	return fits(model, size_bytes) ? SEARCH_FITS : SEARCH_TOO_SMALL;
}

static void
finds_the_exact_size_in_few_tries(void **state)
{
	(void)state;
	for (uint64_t needed = 16 * GIB; needed <= 24 * GIB;
	     needed += 7 * MIB) {
		struct model model = {.needed_bytes = needed};
		assert_int_equal(
			search_smallest(16 * GIB, 24 * GIB, try_size, &model),
			round_up(needed, SEARCH_STEP_BYTES));
		assert_in_range(model.tries, 1, 20);
	}
}

static void
an_empty_trace_needs_one_step(void **state)
{
	(void)state;
	struct model model = {0};
	assert_int_equal(search_smallest(0, GIB, try_size, &model),
			 SEARCH_STEP_BYTES);
}

static void
finds_an_edge_where_fit_is_not_monotonic(void **state)
{
	(void)state;
	for (uint64_t unlucky = 3; unlucky < 40; unlucky++) {
		struct model model = {.needed_bytes = 1100 * MIB,
				      .unlucky_steps = unlucky};
		uint64_t found =
			search_smallest(GIB, 64 * GIB, try_size, &model);
		assert_true(fits(&model, found));
		assert_false(fits(&model, found - SEARCH_STEP_BYTES));
	}
}

static void
gives_up_at_the_bound(void **state)
{
	(void)state;
	struct model model = {.needed_bytes = 2 * GIB + 1};

	assert_int_equal(search_smallest(GIB, 2 * GIB, try_size, &model), 0);
	model.tries = 0;
	assert_int_equal(search_smallest(UINT64_MAX, GIB, try_size, &model), 0);
	assert_int_equal(model.tries, 1);
}

static void
stops_when_told(void **state)
{
	(void)state;
	struct model model = {.needed_bytes = 2 * GIB, .stop_at_try = 2};

	assert_int_equal(search_smallest(GIB, 2 * GIB, try_size, &model), 0);
	assert_int_equal(model.tries, 2);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_the_exact_size_in_few_tries),
		cmocka_unit_test(an_empty_trace_needs_one_step),
		cmocka_unit_test(finds_an_edge_where_fit_is_not_monotonic),
		cmocka_unit_test(gives_up_at_the_bound),
		cmocka_unit_test(stops_when_told),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
