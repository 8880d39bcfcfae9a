#include "unit.h"

#include <stdbool.h>

#include "base/hash.h"
#include "base/interval_set.h"

#define MEMBERS 2000

static void
hash_agrees_with_an_array(void **state)
{
	(void)state;
	static struct hash_link links[MEMBERS];
	static bool is_in[MEMBERS];
	struct hash hash = {0};
	uint64_t seed = 1;
	size_t count = 0;
	for (int step = 0; step < 100000; step++) {
		uint64_t i = random_below(&seed, MEMBERS);
		assert_ptr_equal(hash_find(&hash, i << 21),
				 is_in[i] ? &links[i] : NULL);
		if (is_in[i])
			hash_remove(&hash, &links[i]);
		else
			hash_insert(&hash, &links[i], i << 21);
		is_in[i] = !is_in[i];
		count += is_in[i] ? 1 : (size_t)-1;
		assert_int_equal(hash.count, count);
	}
	hash_clear(&hash);
}

static void
spans_agree_with_an_array(void **state)
{
	(void)state;
	static struct interval members[MEMBERS];
	static bool is_in[MEMBERS];
	struct interval_set intervals = {0};
	uint64_t seed = 2;
	for (int step = 0; step < 100000; step++) {
		uint64_t i = random_below(&seed, MEMBERS);
		uint64_t offset = random_below(&seed, 100);
		assert_ptr_equal(
			interval_set_find(&intervals, i * 100 + offset),
			is_in[i] && offset < 60 ? &members[i] : NULL);
		uint64_t next = i;
		while (next < MEMBERS && !is_in[next])
			next++;
		assert_ptr_equal(interval_set_from(&intervals, i * 100),
				 next < MEMBERS ? &members[next] : NULL);

		if (is_in[i]) {
			interval_set_remove(&intervals, &members[i]);
		} else {
			members[i] = (struct interval){.start = i * 100,
						       .size_bytes = 60};
			interval_set_insert(&intervals, &members[i]);
		}
		is_in[i] = !is_in[i];
	}
}

static void
spans_stay_shallow_when_added_in_order(void **state)
{
	(void)state;
	static struct interval members[65536];
	struct interval_set intervals = {0};
	for (uint64_t i = 0; i < 65536; i++) {
		members[i] =
			(struct interval){.start = i << 21, .size_bytes = 1};
		interval_set_insert(&intervals, &members[i]);
	}
	for (uint64_t i = 0; i < 65536; i++) {
		int depth = 0;
		for (struct interval *at = intervals.root; at != &members[i];
		     depth++)
			at = members[i].start < at->start ? at->lower
							  : at->higher;
		assert_in_range(depth, 0, 64);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hash_agrees_with_an_array),
		cmocka_unit_test(spans_agree_with_an_array),
		cmocka_unit_test(spans_stay_shallow_when_added_in_order),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
