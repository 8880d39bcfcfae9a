/*
 * The first thread at the gate does the work, and the others wait for it. It
 * holds the background lock for each try, but not while it waits for room, so
 * the job can meanwhile give up more of its pages. Python is never entered.
 */
#include "sleep/wake.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "common/background_lock.h"
#include "common/config.h"
#include "log/sleep_events.h"
#include "pool/spill.h"
#include "sleep/pause.h"
#include "sleep/sleep.h"
#include "sleep/waiting.h"

/* A driver error other than a shortage may pass. */
#define TRY_LIMIT 3

static atomic_flag is_taken = ATOMIC_FLAG_INIT;

/* One order for all jobs, so that two cannot each hold a card of the other's.
 */
static bool
comes_before(const struct device *a, const struct device *b)
{
	int order = strcmp(a->uuid, b->uuid);
	return order ? order < 0 : a->ordinal < b->ordinal;
}

static struct device *
next_by_uuid(const struct device *previous)
{
	struct device *next = NULL;
	DEVICE_FOR_EACH (device)
		if ((!previous || comes_before(previous, device)) &&
		    (!next || comes_before(device, next)))
			next = device;
	return next;
}

/* All the pages of all cards, or none. `failed` gets the card at fault. */
static CUresult
restore_pools(struct waiting *waiting, struct device **failed)
{
	CUresult result = CUDA_SUCCESS;
	bool spills = waiting_may_spill(waiting);
	for (struct device *device = NULL;
	     result == CUDA_SUCCESS && (device = next_by_uuid(device));) {
		*failed = device;
		if (spills)
			result = pool_get_stock_with_spill(
				device->pool,
				waiting_lacking_bytes(waiting, device),
				&device->stock);
		else if (waiting_may_take_room(waiting, device))
			result = pool_get_stock(device->pool, &device->stock);
		else
			result = CUDA_ERROR_OUT_OF_MEMORY;
	}
	if (result == CUDA_SUCCESS)
		waiting_note_stock();
	DEVICE_FOR_EACH (device) {
		if (result == CUDA_SUCCESS && pool_is_asleep(device->pool)) {
			*failed = device;
			result = pool_wake(device->pool, &device->stock);
		}
		pool_drop_stock(device->pool, &device->stock);
	}
	return result;
}

static uint64_t
sleeping_bytes(void)
{
	uint64_t bytes = 0;
	DEVICE_FOR_EACH (device)
		bytes += device->budget.sleeping_bytes;
	return bytes;
}

/* The thread gets in before the gate opens, so it always makes progress. */
static CUresult
try_to_wake(struct waiting *waiting, struct device **failed,
	    struct wake_report *report)
{
	/* A context's end may be waiting for work that this call would end. */
	if (!background_begin_unless(call_gate_try_enter))
		return CUDA_SUCCESS;
	CUresult result = CUDA_SUCCESS;
	if (sleep_has_begun()) {
		uint64_t began_ms = clock_now_ms();
		sleep_drop_freed();
		uint64_t bytes = sleeping_bytes();
		result = restore_pools(waiting, failed);
		report->moved_bytes += sub_saturating(bytes, sleeping_bytes());
		report->duration_ms = clock_now_ms() - began_ms;
	}
	if (result == CUDA_SUCCESS && sleep_has_begun()) {
		report->slept_ms =
			clock_now_ms() - sleep_totals.asleep_since_ms;
		sleep_totals.last_wake_ms = report->duration_ms;
		sleep_totals.asleep_since_ms = 0;
		sleep_totals.slept_ms += report->slept_ms;
		sleep_totals.wake_count++;
	}
	if (result == CUDA_SUCCESS) {
		report->waited_ms = waiting_end(waiting, report->duration_ms);
		call_gate_enter_anyway();
		call_gate_open();
	}
	background_end();
	return result;
}

static CUresult
wake_in_turn(uint64_t deadline_ms, bool (*is_wanted)(void),
	     struct wake_report *report)
{
	struct waiting waiting = {.deadline_ms = deadline_ms};
	struct device *failed = NULL;
	uint64_t wake_count = sleep_totals.wake_count;
	CUresult result;
	for (int try_count = 0;;) {
		result = try_to_wake(&waiting, &failed, report);
		if (is_wanted && !is_wanted())
			waiting.deadline_ms = 0;
		if (result == CUDA_ERROR_OUT_OF_MEMORY
			    ? !waiting_for_room(&waiting, failed, report)
			    : result == CUDA_SUCCESS ||
				      ++try_count == TRY_LIMIT)
			break;
	}
	report->waited_ms += waiting_end(&waiting, 0);
	if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY)
		snprintf(report->obstacle, sizeof(report->obstacle),
			 "the driver answered %s on device %d",
			 driver_error_name(result), failed->ordinal);
	if (result != CUDA_SUCCESS || wake_count != sleep_totals.wake_count)
		log_wake(report);
	return result;
}

/* The limit is on a wait for room, not on another thread's copying. */
static CUresult
wake_and_enter(int64_t timeout_ms, bool (*is_wanted)(void),
	       struct wake_report *report)
{
	uint64_t deadline_ms = timeout_ms < 0
				       ? UINT64_MAX
				       : clock_now_ms() + (uint64_t)timeout_ms;
	*report = (struct wake_report){0};
	for (struct backoff backoff = {.limit_ms = UINT64_MAX};
	     !call_gate_try_enter(); backoff_sleep(&backoff)) {
		if (!atomic_flag_test_and_set(&is_taken)) {
			CUresult result =
				wake_in_turn(deadline_ms, is_wanted, report);
			atomic_flag_clear(&is_taken);
			return result;
		}
		if (sleep_totals.waiting_since_ms &&
		    (clock_now_ms() >= deadline_ms ||
		     (is_wanted && !is_wanted()))) {
			snprintf(report->obstacle, sizeof(report->obstacle),
				 "it is waiting for room already");
			return CUDA_ERROR_OUT_OF_MEMORY;
		}
	}
	return CUDA_SUCCESS;
}

static CUresult
wake_as_waiter(int64_t timeout_ms, bool (*is_wanted)(void),
	       struct wake_report *report)
{
	int saved_errno = errno;
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pause_waiter_count++;
	CUresult result = wake_and_enter(timeout_ms, is_wanted, report);
	pause_waiter_count--;
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return result;
}

CUresult
wake_at_gate(void)
{
	/* A child of fork() has no copy, and the driver refuses its calls. */
	if (process_state != PROCESS_ACTIVE) {
		call_gate_enter_anyway();
		return CUDA_SUCCESS;
	}
	/* A wake would wait for the end of the context, and so for itself. */
	if (background_is_paused_by_me()) {
		WARN_ONCE(
			"a CUDA call from within the end of a context has failed, because the job is asleep and cannot wake there");
		return CUDA_ERROR_NOT_PERMITTED;
	}
	struct wake_report report;
	return wake_as_waiter(settings.wake_timeout_ms, NULL, &report);
}

CUresult
wake_now(int64_t timeout_ms, bool (*is_wanted)(void),
	 struct wake_report *report)
{
	CUresult result = wake_as_waiter(timeout_ms, is_wanted, report);
	if (result == CUDA_SUCCESS)
		call_gate_leave();
	return result;
}
