/*
 * How the idle delay learns, on an injected clock. There is no background
 * thread: each test makes its ticks itself, on a card of its own.
 */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "device/setup.h"
#include "device/supply.h"
#include "reclaim/idle.h"
#include "routes/routes.h"
#include "simgpu/simgpu.h"

#define TICK_MS 125
#define MINUTE_MS UINT64_C(60000)
#define BURST_BYTES (256 * MIB)
#define CARD_COUNT 24

static uint64_t now_us = 1000000;
static char folder[] = "/tmp/vrampool-idle-XXXXXX";
static struct device *device;
static struct idle idle;
static CUstream stream;

/* Call once the test has chosen its settings. */
static void
use_next_card(enum backing_choice backing)
{
	static int ordinal;
	CUcontext context;
	settings.backing = (int)backing;
	assert_int_equal(cuDevicePrimaryCtxRetain(&context, ordinal), 0);
	assert_int_equal(cuCtxSetCurrent(context), 0);
	assert_int_equal(device_get(ordinal++, &device), 0);
	assert_int_equal(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), 0);
}

static CUdeviceptr
take(uint64_t size_bytes)
{
	CUdeviceptr address;
	assert_int_equal(route_mem_alloc(&address, size_bytes), CUDA_SUCCESS);
	return address;
}

static void
give(CUdeviceptr address)
{
	assert_int_equal(route_mem_free(address), CUDA_SUCCESS);
}

/* Each burst falls between two ticks. */
static void
burst(void)
{
	give(take(BURST_BYTES));
}

static void
ordered_burst(void)
{
	CUdeviceptr address;
	assert_int_equal(route_mem_alloc_async(&address, BURST_BYTES, stream),
			 0);
	assert_int_equal(route_mem_free_async(address, stream), 0);
	assert_int_equal(cuStreamQuery(stream), 0);
}

static void
pause_for(uint64_t duration_ms)
{
	for (uint64_t ms = 0; ms < duration_ms; ms += TICK_MS) {
		now_us += UINT64_C(1000) * TICK_MS;
		if (idle_observe(&idle, device))
			idle_check(&idle, device);
	}
}

/* How many of the bursts took memory from the driver. */
static int
count_regrowths(void (*run)(void), int count, uint64_t pause_ms)
{
	int regrowths = 0;
	for (int i = 0; i < count; i++) {
		uint64_t used_bytes = simgpu_used_bytes(device->ordinal);
		run();
		regrowths += simgpu_used_bytes(device->ordinal) > used_bytes;
		pause_for(pause_ms);
	}
	return regrowths;
}

/* From the tick that sees a burst to the pass, to within a tick. */
static void
assert_delay(uint64_t expected_ms)
{
	burst();
	uint64_t held_bytes = device->budget.held_bytes;
	pause_for(expected_ms - TICK_MS);
	assert_int_equal(device->budget.held_bytes, held_bytes);
	pause_for(3 * (uint64_t)TICK_MS);
	assert_true(device->budget.held_bytes <= held_bytes - BURST_BYTES);
}

static void
a_regular_burst_is_mapped_twice_and_then_never_again(void **state)
{
	(void)state;
	use_next_card(BACKING_VMM);
	assert_int_equal(count_regrowths(burst, 2, 2000), 2);
	uint64_t maps = simgpu_call_count("cuMemMap");
	assert_int_equal(count_regrowths(burst, 1800, 2000), 0);
	assert_int_equal(simgpu_call_count("cuMemMap"), maps);
	assert_delay(4000);
}

static void
stream_ordered_bursts_are_learnt_too(void **state)
{
	(void)state;
	settings.growth_mode = GROWTH_ELASTIC;
	use_next_card(BACKING_AUTO);
	assert_int_equal(count_regrowths(ordered_burst, 20, 2000), 2);
}

static void
cached_segments_stay_for_a_regular_burst(void **state)
{
	(void)state;
	use_next_card(BACKING_DRIVER);
	count_regrowths(burst, 4, 2000);
	uint64_t allocations = simgpu_call_count("cuMemAlloc");
	count_regrowths(burst, 20, 2000);
	assert_int_equal(simgpu_call_count("cuMemAlloc"), allocations);
}

static void
the_drivers_pool_is_left_alone_for_a_regular_burst(void **state)
{
	(void)state;
	use_next_card(BACKING_AUTO);
	assert_int_equal(count_regrowths(ordered_burst, 20, 2000), 2);
	pause_for(3000);
	assert_int_equal(simgpu_used_bytes(device->ordinal), 0);
}

static void
a_set_delay_is_never_adjusted_even_if_it_is_the_default(void **state)
{
	(void)state;
	settings.idle_ms = 1000;
	use_next_card(BACKING_VMM);
	assert_int_equal(count_regrowths(burst, 5, 2000), 5);
	assert_delay(1000);
}

static void
a_set_delay_for_frameworks_does_not_stop_the_pool_learning(void **state)
{
	(void)state;
	settings.reclaim_ms = 500;
	use_next_card(BACKING_VMM);
	assert_int_equal(count_regrowths(burst, 5, 2000), 2);
}

static void
memory_must_be_retaken_within_thirty_seconds(void **state)
{
	(void)state;
	use_next_card(BACKING_VMM);
	assert_int_equal(count_regrowths(burst, 3, 31500), 3);
	assert_delay(1000);
	pause_for(28750);
	assert_delay(60000);
}

static void
a_small_request_is_no_reason_to_keep_much(void **state)
{
	(void)state;
	use_next_card(BACKING_VMM);
	count_regrowths(burst, 1, 2000);
	take(BURST_BYTES / 8);
	pause_for(MINUTE_MS);
	assert_delay(1000);
}

static void
a_large_release_at_the_start_does_not_hide_later_bursts(void **state)
{
	(void)state;
	use_next_card(BACKING_VMM);
	give(take(8 * BURST_BYTES));
	pause_for(2000);
	assert_int_equal(count_regrowths(burst, 20, 2000), 2);
}

static void
the_delay_halves_after_each_quiet_minute(void **state)
{
	(void)state;
	use_next_card(BACKING_VMM);
	count_regrowths(burst, 1, 8000);
	count_regrowths(burst, 1, MINUTE_MS - 1000);
	assert_delay(16000);
	pause_for(MINUTE_MS);
	assert_delay(8000);
	pause_for(2 * MINUTE_MS);
	assert_delay(2000);
	pause_for(10 * MINUTE_MS);
	assert_delay(1000);
}

static void
a_delay_that_no_pause_needs_halves_in_ten_minutes(void **state)
{
	(void)state;
	use_next_card(BACKING_VMM);
	count_regrowths(burst, 1, 8000);
	count_regrowths(burst, 11 * 60, 1000);
	assert_delay(8000);
}

static void
pressure_overrides_what_was_learnt(void **state)
{
	(void)state;
	use_next_card(BACKING_VMM);
	count_regrowths(burst, 2, 8000);
	CUdeviceptr others;
	assert_int_equal(cuMemAlloc(&others, 3500 * MIB), CUDA_SUCCESS);
	assert_delay(1000);
}

static CUdeviceptr interrupting_block;

/* The pool's lock is free here, as it is for another thread's request. */
static CUresult
release_during_a_burst(CUmemGenericAllocationHandle handle)
{
	if (!interrupting_block)
		interrupting_block = take(BURST_BYTES);
	return cuMemRelease(handle);
}

static void
a_burst_that_interrupts_the_pass_is_learnt(void **state)
{
	(void)state;
	use_next_card(BACKING_VMM);
	burst();
	struct driver simulated = driver;
	driver.mem_release = release_during_a_burst;
	pause_for(1000 + TICK_MS);
	driver = simulated;
	assert_int_not_equal(interrupting_block, 0);
	give(interrupting_block);
	assert_delay(2250);
}

static uint64_t
pass_count(void)
{
	struct pool_stats stats;
	pool_sample_stats(device->pool, false, &stats);
	return stats.counters.passes;
}

/* Leaves free pages between live blocks, and gives the time until a pass. */
static uint64_t
scatter_and_wait(CUdeviceptr kept[4])
{
	CUdeviceptr freed[4];
	for (int i = 0; i < 4; i++) {
		freed[i] = take(32 * MIB);
		kept[i] = take(32 * MIB);
	}
	for (int i = 0; i < 4; i++)
		give(freed[i]);
	uint64_t passes = pass_count();
	uint64_t waited_ms = 0;
	for (; pass_count() == passes && waited_ms < MINUTE_MS;
	     waited_ms += TICK_MS)
		pause_for(TICK_MS);
	return waited_ms - TICK_MS;
}

static void
a_compaction_is_put_off_only_if_the_driver_is_needed_after_it(void **state)
{
	(void)state;
	settings.growth_mode = GROWTH_FIXED;
	settings.limit.every_bytes = GIB;
	use_next_card(BACKING_VMM);
	CUdeviceptr kept[2][4];
	assert_int_equal(scatter_and_wait(kept[0]), 1000);
	assert_int_equal(scatter_and_wait(kept[1]), 1000);

	/* The free memory is in two places now, and one request wants it all.
	 */
	give(kept[0][1]);
	give(take(GIB - 7 * (32 * MIB)));
	assert_int_equal(device->budget.held_bytes, GIB);
	assert_in_range(scatter_and_wait(kept[1]), 2000, 2500);
}

static void
refilling_a_floor_is_not_taken_for_the_jobs_doing(void **state)
{
	(void)state;
	settings.floor = (struct amount){.is_set = true, .bytes = 64 * MIB};
	use_next_card(BACKING_DRIVER);
	take(MIB);
	for (int i = 0; i < 3; i++)
		give(take(128 * MIB));
	uint64_t grown_bytes = device->budget.grown_bytes;
	pause_for(2000);
	assert_int_equal(device->budget.held_bytes, 64 * MIB);
	assert_true(device->budget.grown_bytes > grown_bytes + 32 * MIB);
	assert_int_equal(delay_pool_ms(&idle.release), 1000);
}

static int
reset(void **state)
{
	(void)state;
	idle = (struct idle){0};
	options_set_defaults(&settings);
	snprintf(settings.state_dir, sizeof(settings.state_dir), "%s", folder);
	return 0;
}

static int
start(void **state)
{
	(void)state;
	char cards[3 * CARD_COUNT + 1];
	for (size_t i = 0; i < CARD_COUNT; i++)
		snprintf(cards + 3 * i, 4, "4G%s",
			 i + 1 < CARD_COUNT ? "," : "");
	setenv("SIMGPU_CARDS", cards, 1);
	clock_injected_us = &now_us;
	return !mkdtemp(folder) || cuInit(0) || !driver_load();
}

static int
stop(void **state)
{
	(void)state;
	return remove_folder(folder);
}

#define TEST(name) cmocka_unit_test_setup(name, reset)

static CUresult
grow_before_the_card_is_read(const char *call)
{
	if (strcmp(call, "cuMemGetInfo") == 0) {
		simgpu_intercept(NULL);
		burst();
	}
	return CUDA_SUCCESS;
}

/* An idle pass may refill the floor while a failing request counts its room. */
static void
memory_that_the_pool_takes_meanwhile_is_still_counted(void **state)
{
	(void)state;
	use_next_card(BACKING_VMM);
	give(take(2 * MIB));
	simgpu_intercept(grow_before_the_card_is_read);
	struct supply supply = supply_measure(device, NULL);
	assert_true(device->budget.held_bytes >= BURST_BYTES);
	assert_int_equal(supply.spare_bytes + supply.card_free_bytes,
			 device->budget.total_bytes);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_regular_burst_is_mapped_twice_and_then_never_again),
		TEST(stream_ordered_bursts_are_learnt_too),
		TEST(cached_segments_stay_for_a_regular_burst),
		TEST(the_drivers_pool_is_left_alone_for_a_regular_burst),
		TEST(a_set_delay_is_never_adjusted_even_if_it_is_the_default),
		TEST(a_set_delay_for_frameworks_does_not_stop_the_pool_learning),
		TEST(memory_must_be_retaken_within_thirty_seconds),
		TEST(a_small_request_is_no_reason_to_keep_much),
		TEST(a_large_release_at_the_start_does_not_hide_later_bursts),
		TEST(the_delay_halves_after_each_quiet_minute),
		TEST(a_delay_that_no_pause_needs_halves_in_ten_minutes),
		TEST(pressure_overrides_what_was_learnt),
		TEST(a_burst_that_interrupts_the_pass_is_learnt),
		TEST(a_compaction_is_put_off_only_if_the_driver_is_needed_after_it),
		TEST(refilling_a_floor_is_not_taken_for_the_jobs_doing),
		TEST(memory_that_the_pool_takes_meanwhile_is_still_counted),
	};
	return cmocka_run_group_tests(tests, start, stop);
}
