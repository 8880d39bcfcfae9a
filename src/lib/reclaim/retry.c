#include "reclaim/retry.h"

#include "base/clock.h"
#include "base/units.h"
#include "device/mempools.h"
#include "device/overhead.h"
#include "device/refusal.h"
#include "frameworks/monitor.h"
#include "log/log.h"
#include "reclaim/neighbours.h"

/* Other threads can take the room that is made, so the climb is bounded. */
#define RUNG_LIMIT 256

/* The first guess at what a request of unknown size lacks. */
#define GUESS_BYTES (16 * MIB)

static struct supply
measure(const struct attempt *attempt)
{
	struct device *device = attempt->device;
	struct budget *budget = &device->budget;
	struct supply supply = {.spare_bytes = mempool_refresh(device)};
	uint64_t free_bytes;
	uint64_t usable_bytes;
	pool_read_free(device->pool, &free_bytes, &usable_bytes);
	supply.spare_bytes += free_bytes;

	/* What other threads have only reserved may yet come back. */
	uint64_t held_bytes =
		sub_saturating(budget->held_bytes, budget->managed_bytes);
	budget_refresh(budget);
	supply.available_bytes =
		sub_saturating(budget_allowance_bytes(budget), held_bytes);

	CUcontext context = attempt->place.context;
	if (!context)
		context = pool_context(device->pool);
	if (!context ||
	    context_card_free(context, &supply.card_free_bytes) != CUDA_SUCCESS)
		supply.card_free_bytes =
			sub_saturating(budget->total_bytes, held_bytes);
	return supply;
}

static uint64_t
unheld_bytes(const struct supply *supply)
{
	return min_u64(supply->available_bytes, supply->card_free_bytes);
}

/* Frameworks probe with huge requests, which must cost nothing. */
static bool
is_hopeless(const struct attempt *attempt, const struct supply *supply)
{
	return attempt->size_bytes > unheld_bytes(supply) + supply->spare_bytes;
}

static bool
wait_for_reservations(struct budget *budget)
{
	if (budget->charged_bytes + budget->managed_bytes == budget->held_bytes)
		return false;
	clock_sleep_us(200);
	return true;
}

static bool
make_room(struct attempt *attempt, uint64_t wanted_bytes, int *trim_count)
{
	struct device *device = attempt->device;
	bool has_gained = false;
	for (enum pool_step step = 0; step <= POOL_WAIT_FOR_RELEASES; step++) {
		if (has_gained &&
		    (attempt->uses_pages || step > POOL_RELEASE_SEGMENTS))
			break;
		if (step != POOL_RELEASE_PAGES || !attempt->uses_pages)
			has_gained |= pool_reclaim_step(device->pool, step,
							&attempt->place,
							&wanted_bytes);
	}
	if (has_gained)
		return true;
	/* The driver's pools are trimmed as they are, then after a wait. */
	while (*trim_count < 2)
		if (mempool_make_room(device, attempt->place.context,
				      (*trim_count)++ > 0))
			return true;
	return wait_for_reservations(&device->budget);
}

static CUresult
retry(struct attempt *attempt, const struct supply *supply)
{
	uint64_t wanted_bytes =
		attempt->size_bytes == 0
			? GUESS_BYTES
			: max_u64(sub_saturating(attempt->size_bytes,
						 unheld_bytes(supply)),
				  2 * MIB);
	int trim_count = 0;
	attempt->is_retry = true;
	for (int rung = 1;; rung++) {
		attempt->is_last_try =
			rung == RUNG_LIMIT ||
			!make_room(attempt, wanted_bytes, &trim_count);
		CUresult result = attempt->run(attempt);
		if (result != CUDA_ERROR_OUT_OF_MEMORY || attempt->is_last_try)
			return result;
		wanted_bytes = min_u64(2 * wanted_bytes, UINT64_MAX / 4);
	}
}

static CUresult
retry_on_record(struct attempt *attempt, const struct supply *supply)
{
	if (!log_wants(LEVEL_EVENTS))
		return retry(attempt, supply);
	struct device_snapshot before;
	struct device_snapshot after;
	device_snapshot(attempt->device, false, &before);
	CUresult result = retry(attempt, supply);
	device_snapshot(attempt->device, false, &after);
	if (result == CUDA_SUCCESS && before.pool.now.free_bytes > 0)
		log_defrag(&before, &after, "emergency");
	return result;
}

struct climb {
	struct attempt *attempt;
	struct supply supply;
	CUresult result;
};

/* Returns whether the request is settled, one way or another. */
static bool
climb_once(void *argument)
{
	struct climb *climb = argument;
	climb->supply = measure(climb->attempt);
	if (is_hopeless(climb->attempt, &climb->supply))
		return false;
	climb->result = retry_on_record(climb->attempt, &climb->supply);
	if (climb->result != CUDA_ERROR_OUT_OF_MEMORY)
		return true;
	climb->supply = measure(climb->attempt);
	return false;
}

/* Others can only help a request that this process's own cap has room for. */
static bool
could_others_help(const struct climb *climb)
{
	const struct budget *budget = &climb->attempt->device->budget;
	uint64_t own_available_bytes =
		sub_saturating(budget->cap_bytes,
			       budget->charged_bytes + budget->overhead_bytes);
	return unheld_bytes(&climb->supply) < own_available_bytes &&
	       climb->attempt->size_bytes <=
		       own_available_bytes + climb->supply.spare_bytes;
}

static bool
climb_with_caches_emptied(struct climb *climb)
{
	const struct supply *supply = &climb->supply;
	uint64_t lacking_bytes =
		sub_saturating(climb->attempt->size_bytes,
			       unheld_bytes(supply) + supply->spare_bytes);
	return monitor_flush(climb->attempt->device, lacking_bytes) &&
	       climb_once(climb);
}

static CUresult
rescue(struct attempt *attempt)
{
	struct device *device = attempt->device;
	struct climb climb = {attempt, .result = CUDA_ERROR_OUT_OF_MEMORY};
	bool is_settled = climb_once(&climb) ||
			  climb_with_caches_emptied(&climb) ||
			  (could_others_help(&climb) &&
			   company_ask(device, climb_once, &climb));
	if (!is_settled && attempt->size_bytes > 0)
		refusal_note(device, attempt->size_bytes, &climb.supply);
	return climb.result;
}

void
ladder_note_first_use(struct device *device)
{
	overhead_measure_first(device);
	device->is_used = true;
	monitor_note_first_use();
}

CUresult
ladder_go_on(struct attempt *attempt, CUresult first_result)
{
	struct device *device = attempt->device;
	CUresult result = first_result == CUDA_ERROR_OUT_OF_MEMORY
				  ? rescue(attempt)
				  : first_result;
	if (result == CUDA_SUCCESS && device->burst.awaits_recovery)
		refusal_note_success(device, attempt->size_bytes);
	return result;
}

CUresult
ladder_climb(struct attempt *attempt)
{
	if (!attempt->device->is_used && attempt->size_bytes > 0)
		ladder_note_first_use(attempt->device);
	return ladder_go_on(attempt, attempt->run(attempt));
}

void
ladder_note_error(struct device *device, enum framework framework,
		  uint64_t requested_bytes)
{
	struct attempt attempt = {.device = device};
	/* The framework has made its context current, for its own request. */
	stream_ref_of_thread(&attempt.place);
	struct supply supply = measure(&attempt);
	refusal_note_error(device, framework, requested_bytes, &supply);
}
