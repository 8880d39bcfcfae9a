#include "sleep/unspill.h"

#include <stdio.h>

#include "base/clock.h"
#include "budget/needs.h"
#include "common/background_lock.h"
#include "common/config.h"
#include "driver/capture.h"
#include "pool/spill.h"
#include "reclaim/retry.h"
#include "sleep/obstacles.h"
#include "sleep/pause.h"
#include "sleep/sleep.h"
#include "sleep/wake.h"

/* Room that has lasted so long is not just a gap between two steps. */
#define ROOM_MS 2000
#define MOST_BYTES (256 * MIB)

/* After a pause the job runs for so many times as long, which leaves it 95%. */
#define RUN_FACTOR 19

/* Guarded by the background lock. */
static char obstacle_text[192];

/* Returns NULL, or why some pages may have stayed. */
static const char *
move_paused(struct device *device, uint64_t address, struct pool_stock *stock)
{
	/* An export fails if its pause gives way. */
	const char *work = pause_begin(address ? PAUSE_FOR_CALL : PAUSE_ANYWAY);
	if (work)
		return work;
	if (obstacles_find_anew(obstacle_text, sizeof(obstacle_text))) {
		pause_end();
		return obstacle_text;
	}
	CUresult result =
		pool_unspill(device->pool, address, stock, pause_goes_on);
	/* The job's next call wakes it, which mends what has been left. */
	if (pool_is_asleep(device->pool) && !sleep_has_begun()) {
		sleep_totals.sleep_count++;
		sleep_totals.asleep_since_ms = clock_now_ms();
	}
	pause_end();
	if (result == CUDA_SUCCESS)
		return NULL;
	snprintf(obstacle_text, sizeof(obstacle_text), "the driver answered %s",
		 driver_error_name(result));
	return obstacle_text;
}

static const char *
move(struct device *device, uint64_t address, struct pool_stock *stock)
{
	return obstacles_find(obstacle_text, sizeof(obstacle_text))
		       ? obstacle_text
		       : move_paused(device, address, stock);
}

/* What could have come back throughout the last ROOM_MS. */
static uint64_t
lasting_room_bytes(struct device *device)
{
	struct unspill_timer *timer = &device->unspill;
	uint64_t bytes = pool_unspill_room_bytes(
		device->pool, options_amount_bytes(&settings.pressure,
						   device->budget.total_bytes));
	if (needs_forbid_refill(&device->budget))
		bytes = 0;
	uint64_t count = pool_spill_count(device->pool);
	if (timer->room_bytes == 0 || count != timer->spill_count)
		*timer = (struct unspill_timer){bytes, clock_now_ms(), count};
	timer->room_bytes = min_u64(timer->room_bytes, bytes);
	return clock_now_ms() - timer->since_ms >= ROOM_MS ? timer->room_bytes
							   : 0;
}

/* Returns for how long the job was held up. */
static uint64_t
bring_back(struct device *device, uint64_t bytes)
{
	if (obstacles_find(obstacle_text, sizeof(obstacle_text))) {
		WARN_ONCE("spilled memory stays on the host, because %s",
			  obstacle_text);
		device->unspill.room_bytes = 0;
		return 0;
	}
	struct pool_stock stock = {0};
	pool_reclaim_step(device->pool, POOL_RELEASE_PAGES,
			  &(struct stream_ref){0}, &(uint64_t){bytes});
	if (pool_get_card_stock(device->pool, bytes, &stock) != CUDA_SUCCESS) {
		device->unspill.room_bytes = 0;
		return 0;
	}

	uint64_t began_us = clock_now_us();
	const char *obstacle = move_paused(device, 0, &stock);
	uint64_t pause_us = clock_now_us() - began_us;
	uint64_t moved_bytes =
		stock.count ? bytes / stock.count * stock.used_count : 0;
	pool_drop_stock(device->pool, &stock);
	if (moved_bytes > 0)
		message(LEVEL_EVENTS,
			"device %d brought back %s of spilled memory in a pause of %s ms; %s is still spilled",
			device->ordinal, units_bytes(moved_bytes).text,
			units_decimal((double)pause_us / 1000, 1).text,
			units_bytes(device->budget.spilled_bytes).text);
	if (obstacle)
		message(LEVEL_EVENTS,
			"device %d will try again to bring back spilled memory, because %s",
			device->ordinal, obstacle);
	device->unspill.room_bytes =
		obstacle ? 0 : device->unspill.room_bytes - moved_bytes;
	return pause_us;
}

void
unspill_check(void)
{
	static uint64_t next_pause_us;
	DEVICE_FOR_EACH (device) {
		if (device->budget.spilled_bytes == 0 || capture_is_under_way())
			continue;
		pool_release_spilled(device->pool);
		if (sleep_has_begun()) {
			device->unspill.room_bytes = 0;
			continue;
		}
		uint64_t bytes =
			min_u64(lasting_room_bytes(device), MOST_BYTES);
		bytes = min_u64(bytes, device->budget.spilled_bytes);
		if (bytes == 0 || clock_now_us() < next_pause_us)
			continue;
		uint64_t pause_us = bring_back(device, bytes);
		next_pause_us = clock_now_us() + RUN_FACTOR * pause_us;
	}
}

/* The room is made as for a request that the pool does not serve. */
static CUresult
get_stock(struct device *device, uint64_t bytes, struct pool_stock *stock)
{
	struct retry retry = {
		device, {.device = device->ordinal}, .size_bytes = bytes};
	CUresult result;
	do
		result = pool_get_card_stock(device->pool, bytes, stock);
	while (retry_after(&retry, result));
	return result;
}

static void
warn_of_export(const struct device *device, uint64_t bytes,
	       const char *obstacle)
{
	message(LEVEL_WARN,
		"device %d cannot export a block: %s of it has spilled to the host, and cannot come back because %s",
		device->ordinal, units_bytes(bytes).text, obstacle);
}

/* A pause waits for every other call, so one that waits here is outside. */
static CUresult
move_outside_gate(struct device *device, uint64_t address,
		  struct pool_stock *stock)
{
	if (!background_begin())
		return CUDA_ERROR_DEINITIALIZED;
	uint64_t bytes = pool_spilled_bytes_at(device->pool, address);
	const char *obstacle = bytes ? move(device, address, stock) : NULL;
	bytes = pool_spilled_bytes_at(device->pool, address);
	if (bytes > 0)
		warn_of_export(device, bytes,
			       obstacle ? obstacle : "the job is exiting");
	background_end();
	return bytes > 0 ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult
unspill_for_export(struct device *device, uint64_t address)
{
	uint64_t bytes = pool_spilled_bytes_at(device->pool, address);
	if (bytes == 0)
		return CUDA_SUCCESS;
	struct pool_stock stock = {0};
	CUresult result = get_stock(device, bytes, &stock);
	if (result != CUDA_SUCCESS) {
		warn_of_export(device, bytes, "there is no room for it");
		return result;
	}

	unsigned depth = call_gate_leave_fully();
	result = move_outside_gate(device, address, &stock);
	pool_drop_stock(device->pool, &stock);
	CUresult entered = wake_enter();
	for (unsigned i = entered == CUDA_SUCCESS; i <= depth; i++)
		call_gate_enter_anyway();
	call_gate_leave();
	return result == CUDA_SUCCESS ? entered : result;
}
