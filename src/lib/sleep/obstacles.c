#include "sleep/obstacles.h"

#include <stdio.h>

#include "base/clock.h"
#include "common/gate_bypass.h"
#include "device/device.h"
#include "driver/fence.h"
#include "sleep/direct_access.h"

/* A look stands for this long, and for so many times what it took. */
#define LEAST_LOOK_INTERVAL_MS 1000
#define LOOK_INTERVAL_FACTOR 1000

#define FOUND(...) (snprintf(text, capacity, __VA_ARGS__), true)

static uint64_t next_look_ms;

static bool
find_in_cards(char *text, size_t capacity)
{
	bool has_arena = false;
	DEVICE_FOR_EACH (device) {
		has_arena |= device->pools_ordered;
		if (device->is_integrated)
			return FOUND(
				"device %d is integrated, so its memory is the host's already",
				device->ordinal);
		if (pool_has_failed_round_trip(device->pool))
			return FOUND(
				"device %d changed the bytes of a page in a trial copy to the host and back; run vrampool doctor",
				device->ordinal);
	}
	if (!has_arena && device_first())
		return FOUND("no card of the job's has the vmm backing");
	return !fence_covers_contexts() &&
	       FOUND("a driver before CUDA 12.5 cannot say whether the GPU is idle");
}

static bool
find_in_process(char *text, size_t capacity)
{
	static bool has_found;
	static char found[160];
	uint64_t began_us = clock_now_us();
	if (clock_now_ms() >= next_look_ms) {
		has_found = gate_bypass_find(found, sizeof(found)) ||
			    direct_access_find(found, sizeof(found));
		uint64_t took_us = clock_now_us() - began_us;
		uint64_t interval_ms = max_u64(
			LEAST_LOOK_INTERVAL_MS,
			has_found ? 0 : took_us * LOOK_INTERVAL_FACTOR / 1000);
		next_look_ms = clock_now_ms() + interval_ms;
	}
	return has_found && FOUND("%s", found);
}

bool
obstacles_find(char *text, size_t capacity)
{
	return find_in_cards(text, capacity) || find_in_process(text, capacity);
}

bool
obstacles_find_anew(char *text, size_t capacity)
{
	next_look_ms = 0;
	return obstacles_find(text, capacity);
}
