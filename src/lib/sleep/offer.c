#include "sleep/offer.h"

#include "base/clock.h"
#include "budget/host_memory.h"
#include "sleep/obstacles.h"

/* A look holds the pool's lock, so the next waits for so many times as long. */
#define LOOK_FACTOR 20

#define FIRST_SUSPENSION_MS 5000
#define LONGEST_SUSPENSION_MS 600000

static bool has_obstacle;
static uint64_t suspension_ms;
static uint64_t suspended_until_ms;

/*
 * A page whose bytes are all equal needs no host memory, but only a sleep finds
 * those. So all pages count until the host has stopped one, and then those that
 * it has room for, with the uniform ones that this sleep had found.
 */
static uint64_t host_is_short_until_ms;
static uint64_t found_uniform_bytes;

static uint64_t
sleeping_uniform_bytes(void)
{
	uint64_t bytes = 0;
	DEVICE_FOR_EACH (device)
		bytes += device->budget.sleeping_bytes +
			 device->budget.spilled_bytes;
	return sub_saturating(bytes, host_memory_taken_bytes());
}

void
offer_refresh(struct device *device)
{
	struct sleep_watch *watch = &device->watch;
	uint64_t began_us = clock_now_us();
	if (began_us < watch->next_look_us)
		return;
	char text[8];
	has_obstacle = obstacles_find(text, sizeof(text));
	began_us = clock_now_us();
	uint64_t held_bytes = device->budget.held_bytes;
	uint64_t movable_bytes = pool_read_movable(device->pool).bytes;
	watch->staying_bytes = sub_saturating(
		min_u64(held_bytes, device->budget.held_bytes), movable_bytes);
	watch->next_look_us =
		began_us + LOOK_FACTOR * (clock_now_us() - began_us);
}

bool
offer_is_suspended(void)
{
	return clock_now_ms() < suspended_until_ms;
}

static uint64_t
host_bound_bytes(struct device *device)
{
	uint64_t free_bytes;
	uint64_t usable_bytes;
	pool_read_free(device->pool, &free_bytes, &usable_bytes);
	return round_down(host_memory_room_bytes() + usable_bytes +
				  pool_evictable_bytes(device->pool) +
				  sub_saturating(found_uniform_bytes,
						 sleeping_uniform_bytes()),
			  SLEEP_BATCH_BYTES);
}

uint64_t
offer_bytes(struct device *device)
{
	if (has_obstacle || offer_is_suspended())
		return 0;
	uint64_t bytes = sub_saturating(device->budget.held_bytes,
					device->watch.staying_bytes);
	return clock_now_ms() < host_is_short_until_ms
		       ? min_u64(bytes, host_bound_bytes(device))
		       : bytes;
}

static void
suspend(void)
{
	suspension_ms = min_u64(max_u64(2 * suspension_ms, FIRST_SUSPENSION_MS),
				LONGEST_SUSPENSION_MS);
	suspended_until_ms = clock_now_ms() + suspension_ms;
}

void
offer_note_sleep(struct device *device, const struct sleep_report *report)
{
	if (report->is_busy)
		return;
	if (*report->obstacle && report->is_asleep &&
	    host_memory_room_bytes() < SLEEP_BATCH_BYTES) {
		host_is_short_until_ms = clock_now_ms() + LONGEST_SUSPENSION_MS;
		found_uniform_bytes = sleeping_uniform_bytes();
	} else if (*report->obstacle ||
		   (device &&
		    report->moved_bytes + report->released_bytes == 0)) {
		suspend();
	} else {
		suspension_ms = 0;
		if (!device)
			host_is_short_until_ms = 0;
	}
}
