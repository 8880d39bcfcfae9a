#include "unit.h"

#include "base/units.h"
#include "heap/heap.h"

#define REGION_BYTES (64 * GIB)

static struct object_pool records;
static struct bins ready;
static struct bins pending;
static struct range *first;

static int
set_up(void **state)
{
	(void)state;
	object_pool_init(&records, sizeof(struct range));
	bins_init(&ready, 2 * MIB, true);
	bins_init(&pending, 2 * MIB, true);
	assert_true(object_pool_reserve(&records, 4096));
	first = heap_free(&records, heap_add(&records, NULL, 0, REGION_BYTES),
			  &ready, 0);
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	object_pool_destroy(&records);
	return 0;
}

static struct range *
take(uint64_t size_bytes)
{
	struct range *range = bins_find(&ready, size_bytes);
	return range ? heap_carve(&records, range, range->start, size_bytes)
		     : NULL;
}

static void
the_smallest_range_that_fits_is_chosen(void **state)
{
	(void)state;
	uint64_t sizes[] = {9 * MIB, 3 * MIB + 512, 3 * MIB + 1024, 5 * MIB};
	struct range *gaps[4];
	for (int i = 0; i < 4; i++) {
		gaps[i] = take(sizes[i]);
		take(MIB);
	}
	for (int i = 0; i < 4; i++)
		heap_free(&records, gaps[i], &ready, 0);

	assert_ptr_equal(bins_find(&ready, 3 * MIB), gaps[1]);
	assert_ptr_equal(bins_find(&ready, 3 * MIB + 1024), gaps[2]);
	assert_ptr_equal(bins_find(&ready, 3 * MIB + 1536), gaps[3]);
	assert_ptr_equal(bins_find(&ready, 9 * MIB), gaps[0]);
	assert_null(bins_find(&ready, REGION_BYTES));
}

static void
only_whole_pages_are_releasable(void **state)
{
	(void)state;
	take(MIB);
	struct range *middle = take(6 * MIB);
	take(REGION_BYTES - 7 * MIB);
	heap_free(&records, middle, &ready, 0);
	assert_int_equal(ready.free_bytes, 6 * MIB);
	assert_int_equal(ready.releasable_bytes, 4 * MIB);
}

static void
a_whole_page_is_found_behind_ranges_that_straddle_two(void **state)
{
	(void)state;
	struct range *whole[3];
	struct range *straddling[3];
	for (int i = 0; i < 3; i++) {
		whole[i] = take(2 * MIB);
		take(MIB);
		straddling[i] = take(2 * MIB);
		take(MIB);
	}
	take(REGION_BYTES - 18 * MIB);
	for (int i = 0; i < 3; i++) {
		heap_free(&records, whole[i], &ready, 0);
		heap_free(&records, straddling[i], &ready, 0);
		assert_null(bins_check(&ready));
	}
	for (int left = 3; left > 0; left--) {
		int count = 0;
		for (struct range *range = bins_top_with_page(&ready); range;
		     range = bins_smaller_with_page(range), count++)
			assert_int_equal(range->start % (2 * MIB), 0);
		assert_int_equal(count, left);
		struct range *found = bins_find_page(&ready, NULL);
		assert_int_equal(bins_releasable_bytes(&ready, found), 2 * MIB);
		struct range *other = bins_find_page(&ready, found);
		assert_true(left > 1 ? other && other != found : !other);
		bins_remove(found);
		assert_null(bins_check(&ready));
	}
	assert_null(bins_find_page(&ready, NULL));
}

static void
a_merged_range_waits_for_its_latest_part(void **state)
{
	(void)state;
	struct range *a = take(MIB);
	struct range *b = take(MIB);
	heap_free(&records, b, &pending, 2);
	heap_free(&records, a, &pending, 1);
	assert_int_equal(heap_longest_run(&pending, &ready), REGION_BYTES);

	heap_transfer(&records, &pending, &ready, 1);
	assert_int_equal(pending.free_bytes, 2 * MIB);
	heap_transfer(&records, &pending, &ready, 2);
	assert_int_equal(ready.free_bytes, REGION_BYTES);
	assert_int_equal(ready.count, 1);
}

/* A miss may pass over a fit, but only one in the request's own step. */
static void
check_miss(uint64_t size_bytes)
{
	for (struct range *range = first; range; range = range->above)
		assert_false(range->bins == &ready &&
			     range->size_bytes > size_bytes + size_bytes / 32);
}

static void
random_use_keeps_every_invariant(void **state)
{
	(void)state;
	struct range *taken[400] = {0};
	uint64_t taken_bytes = 0;
	uint64_t seed = 3;
	for (uint64_t step = 1; step <= 30000; step++) {
		struct range **slot = &taken[random_below(&seed, 400)];
		if (*slot) {
			taken_bytes -= (*slot)->size_bytes;
			heap_free(&records, *slot,
				  random_below(&seed, 2) ? &ready : &pending,
				  step);
			*slot = NULL;
		} else {
			uint64_t limit = UINT64_C(2) << random_below(&seed, 24);
			uint64_t bytes = (random_below(&seed, limit) + 1) * 512;
			if ((*slot = take(bytes)))
				taken_bytes += bytes;
			else
				check_miss(bytes);
		}
		if (random_below(&seed, 50) == 0)
			heap_transfer(&records, &pending, &ready, step - 20);

		assert_sound(bins_check(&ready));
		assert_sound(bins_check(&pending));
		assert_sound(heap_check_region(first, 0, REGION_BYTES));
		assert_int_equal(ready.free_bytes + pending.free_bytes,
				 REGION_BYTES - taken_bytes);
	}

	for (int i = 0; i < 400; i++)
		if (taken[i])
			heap_free(&records, taken[i], &ready, 0);
	heap_transfer(&records, &pending, &ready, UINT64_MAX);
	assert_int_equal(first->size_bytes, REGION_BYTES);
}

static void
the_checkers_notice_damage(void **state)
{
	(void)state;
	take(MIB)->above->size_bytes -= 512;
	assert_non_null(bins_check(&ready));
	assert_non_null(heap_check_region(first, 0, REGION_BYTES));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_smallest_range_that_fits_is_chosen),
		TEST(only_whole_pages_are_releasable),
		TEST(a_whole_page_is_found_behind_ranges_that_straddle_two),
		TEST(a_merged_range_waits_for_its_latest_part),
		TEST(random_use_keeps_every_invariant),
		TEST(the_checkers_notice_damage),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
