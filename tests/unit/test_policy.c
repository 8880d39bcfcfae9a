/*
 * When memory goes back, and what a refusal logs, on an injected clock. There
 * is no background thread: each test makes its ticks itself, on a card of its
 * own.
 */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "budget/requests.h"
#include "device/refusal.h"
#include "device/setup.h"
#include "log/log.h"
#include "reclaim/idle.h"
#include "reclaim/pressure.h"
#include "routes/routes.h"
#include "simgpu/simgpu.h"

#define TICK_MS 100

static uint64_t now_us = 1000000;
static char folder[] = "/tmp/vrampool-policy-XXXXXX";
static struct device *device;

static void
advance_ms(uint64_t duration_ms)
{
	now_us += 1000 * duration_ms;
}

static CUdeviceptr
take(uint64_t size_bytes)
{
	CUdeviceptr address;
	assert_int_equal(route_mem_alloc(&address, size_bytes), CUDA_SUCCESS);
	return address;
}

static void
take_and_free(uint64_t size_bytes)
{
	assert_int_equal(route_mem_free(take(size_bytes)), CUDA_SUCCESS);
}

static void
refuse(uint64_t size_bytes)
{
	CUdeviceptr address;
	assert_int_equal(route_mem_alloc(&address, size_bytes),
			 CUDA_ERROR_OUT_OF_MEMORY);
}

static uint64_t
free_bytes(void)
{
	uint64_t bytes;
	uint64_t usable_bytes;
	pool_read_free(device->pool, &bytes, &usable_bytes);
	return bytes;
}

static void
cache(uint64_t size_bytes)
{
	for (int i = 0; i < 3; i++)
		take_and_free(size_bytes);
	assert_true(free_bytes() >= size_bytes);
}

static void
a_size_is_cached_only_if_it_comes_back_within_ten_seconds(void **state)
{
	(void)state;
	for (int i = 0; i < 5; i++) {
		take_and_free(8 * MIB);
		advance_ms(10001);
	}
	assert_int_equal(free_bytes(), 0);
	for (int i = 0; i < 3; i++) {
		assert_int_equal(free_bytes(), 0);
		take_and_free(8 * MIB);
		advance_ms(10000);
	}
	assert_int_equal(free_bytes(), 8 * MIB);
}

static void
tick_idle(struct idle *idle, uint64_t after_ms)
{
	advance_ms(after_ms);
	if (idle_observe(idle, device))
		idle_check(idle, device);
}

static void
the_idle_period_starts_again_at_each_request(void **state)
{
	(void)state;
	struct idle idle = {0};
	cache(8 * MIB);
	tick_idle(&idle, 0);
	tick_idle(&idle, 999);
	take_and_free(8 * MIB);
	tick_idle(&idle, 1);
	tick_idle(&idle, 999);
	assert_int_equal(free_bytes(), 8 * MIB);
	tick_idle(&idle, 1);
	assert_int_equal(free_bytes(), 0);
}

static void
an_idle_period_of_minus_one_never_ends(void **state)
{
	(void)state;
	struct idle idle = {0};
	settings.idle_ms = -1;
	cache(8 * MIB);
	tick_idle(&idle, 0);
	tick_idle(&idle, UINT64_C(7) * 24 * 3600 * 1000);
	assert_int_equal(free_bytes(), 8 * MIB);
}

/* The pool's lock is free here, as it is for another thread's request. */
static CUresult
free_during_a_request(CUdeviceptr address, CUstream stream)
{
	take(4 * KIB);
	return cuMemFreeAsync(address, stream);
}

static void
an_idle_pass_stops_at_the_next_request(void **state)
{
	(void)state;
	struct idle idle = {0};
	take(100 * MIB);
	cache(8 * MIB);
	cache(16 * MIB);
	uint64_t frees = simgpu_call_count("cuMemFreeAsync");
	struct driver simulated = driver;
	driver.mem_free_async = free_during_a_request;
	tick_idle(&idle, 0);
	tick_idle(&idle, 1000);
	driver = simulated;
	assert_int_equal(simgpu_call_count("cuMemFreeAsync"), frees + 1);
}

/* A busy job retakes its chunk at once. Returns when that next goes back. */
static uint64_t
ms_until_release(struct pressure *pressure)
{
	take_and_free(4 * KIB);
	uint64_t waited_ms = 0;
	while (free_bytes() > 0 && waited_ms < 200000) {
		advance_ms(TICK_MS);
		waited_ms += TICK_MS;
		pressure_check(pressure, device, false);
	}
	return waited_ms;
}

static void
a_job_that_causes_its_own_pressure_gives_back_ever_more_rarely(void **state)
{
	(void)state;
	static const uint64_t pauses_ms[] = {2000 + TICK_MS, 2000,   8000,
					     32000,          120000, 120000};
	struct pressure pressure = {0};
	take(950 * MIB);
	for (size_t i = 0; i < sizeof(pauses_ms) / sizeof(*pauses_ms); i++)
		assert_int_equal(ms_until_release(&pressure), pauses_ms[i]);
}

static void
a_busy_job_keeps_the_pages_that_it_still_needs(void **state)
{
	(void)state;
	struct pressure pressure = {0};
	assert_null(pool_open_vmm(device->pool, 2 * MIB));
	device->plain_arena = ARENA_VMM;
	take(500 * MIB);
	uint64_t unmaps = simgpu_call_count("cuMemUnmap");
	for (int tick = 0; tick < 3000; tick++) {
		take_and_free(tick % 50 == 0 ? 450 * MIB : 4 * MIB);
		advance_ms(TICK_MS);
		pressure_check(&pressure, device, false);
	}
	assert_int_equal(simgpu_call_count("cuMemUnmap"), unmaps);

	for (int tick = 0; tick < 200; tick++) {
		take_and_free(4 * MIB);
		advance_ms(TICK_MS);
		pressure_check(&pressure, device, false);
	}
	assert_in_range(free_bytes(), 4 * MIB, 30 * MIB);
}

static void
pressure_from_another_process_is_answered_at_once(void **state)
{
	(void)state;
	struct pressure pressure = {0};
	CUdeviceptr others;
	assert_int_equal(cuMemAlloc(&others, 950 * MIB), CUDA_SUCCESS);
	assert_int_equal(ms_until_release(&pressure), TICK_MS);
}

static void
there_is_no_pressure_on_a_roomy_card(void **state)
{
	(void)state;
	struct pressure pressure = {0};
	take(800 * MIB);
	assert_int_equal(ms_until_release(&pressure), 200000);
}

static void
cached_memory_goes_before_any_stream_is_waited_for(void **state)
{
	(void)state;
	CUstream stream;
	assert_int_equal(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING),
			 CUDA_SUCCESS);
	CUdeviceptr pending = take(400 * MIB);
	cache(400 * MIB);
	simgpu_set_pace(stream, SIMGPU_HELD);
	assert_int_equal(cuMemsetD8Async(pending, 1, 1, stream), CUDA_SUCCESS);
	assert_int_equal(route_mem_free_async(pending, stream), CUDA_SUCCESS);

	uint64_t waits = simgpu_call_count("cuEventSynchronize");
	take(500 * MIB);
	assert_int_equal(simgpu_call_count("cuEventSynchronize"), waits);
	assert_int_equal(free_bytes(), 400 * MIB);
}

static void
a_request_that_cannot_fit_costs_no_cache_and_no_time(void **state)
{
	(void)state;
	cache(400 * MIB);
	uint64_t began_us = now_us;
	refuse(2 * GIB);
	assert_int_equal(free_bytes(), 400 * MIB);
	assert_int_equal(now_us, began_us);
}

static void
a_silent_neighbour_is_waited_for_once(void **state)
{
	(void)state;
	struct neighbours *silent;
	CUdeviceptr theirs;
	assert_int_equal(group_join(folder, device->uuid, "", 0, &silent), 0);
	assert_int_equal(cuMemAlloc(&theirs, 900 * MIB), CUDA_SUCCESS);

	uint64_t began_us = now_us;
	refuse(200 * MIB);
	assert_int_equal(now_us - began_us, 3000000);
	assert_int_not_equal(requests_unanswered(silent), 0);
	refuse(200 * MIB);
	assert_int_equal(now_us - began_us, 3000000);
	free(silent);
}

static int
logged_refusals(void)
{
	char wanted[32];
	char line[8192];
	snprintf(wanted, sizeof(wanted), "\"device\":%d,", device->ordinal);
	FILE *log = fopen(settings.log, "r");
	assert_non_null(log);
	int count = 0;
	while (fgets(line, sizeof(line), log))
		count += strstr(line, "\"type\":\"oom\"") &&
			 strstr(line, wanted);
	fclose(log);
	return count;
}

static void
refusals_with_one_cause_make_one_record_in_five_seconds(void **state)
{
	(void)state;
	for (int i = 0; i < 50; i++) {
		refuse(2 * GIB);
		advance_ms(TICK_MS);
	}
	assert_int_equal(logged_refusals(), 1);
	refuse(2 * GIB);
	assert_int_equal(logged_refusals(), 2);
	assert_int_equal(device->burst.latest.ordinal, 51);
}

static void
only_a_prompt_and_large_enough_success_is_a_recovery(void **state)
{
	(void)state;
	refuse(2000 * MIB);
	take_and_free(798 * MIB);
	assert_false(device->burst.latest.is_recovered);
	advance_ms(499);
	refusal_settle(device, false);
	take_and_free(800 * MIB);
	assert_true(device->burst.latest.is_recovered);

	refuse(2000 * MIB);
	advance_ms(500);
	refusal_settle(device, false);
	take_and_free(800 * MIB);
	assert_false(device->burst.latest.is_recovered);
}

static int
use_next_card(void **state)
{
	(void)state;
	static int ordinal;
	CUcontext context;
	settings.idle_ms = 1000;
	return cuDevicePrimaryCtxRetain(&context, ordinal) ||
	       cuCtxSetCurrent(context) || device_get(ordinal++, &device);
}

static int
start(void **state)
{
	(void)state;
	static struct identity identity;
	clock_injected_us = &now_us;
	setenv("SIMGPU_CARDS", "1G,1G,1G,1G,1G,1G,1G,1G,1G,1G,1G,1G,1G", 1);
	if (!mkdtemp(folder) || cuInit(0) || !driver_load())
		return -1;
	options_set_defaults(&settings);
	snprintf(settings.state_dir, sizeof(settings.state_dir), "%s", folder);
	snprintf(settings.log, sizeof(settings.log), "%s/log.jsonl", folder);
	log_open(&identity);
	return 0;
}

static int
stop(void **state)
{
	(void)state;
	return remove_folder(folder);
}

#define TEST(name) cmocka_unit_test_setup(name, use_next_card)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_size_is_cached_only_if_it_comes_back_within_ten_seconds),
		TEST(the_idle_period_starts_again_at_each_request),
		TEST(an_idle_period_of_minus_one_never_ends),
		TEST(an_idle_pass_stops_at_the_next_request),
		TEST(a_job_that_causes_its_own_pressure_gives_back_ever_more_rarely),
		TEST(a_busy_job_keeps_the_pages_that_it_still_needs),
		TEST(pressure_from_another_process_is_answered_at_once),
		TEST(there_is_no_pressure_on_a_roomy_card),
		TEST(cached_memory_goes_before_any_stream_is_waited_for),
		TEST(a_request_that_cannot_fit_costs_no_cache_and_no_time),
		TEST(a_silent_neighbour_is_waited_for_once),
		TEST(refusals_with_one_cause_make_one_record_in_five_seconds),
		TEST(only_a_prompt_and_large_enough_success_is_a_recovery),
	};
	return cmocka_run_group_tests(tests, start, stop);
}
