#include "sleep/pause.h"

#include "common/background_lock.h"
#include "common/call_gate.h"
#include "device/device.h"
#include "driver/capture.h"
#include "driver/context_list.h"
#include "pool/sleep.h"
#include "stats/sleep.h"

/* Work that takes longer may depend on a call that the gate holds back. */
#define DRAIN_LIMIT_MS 2000

/* A fence that has only just been set needs a moment to pass. */
#define IDLE_LIMIT_MS 20

atomic_uint pause_waiter_count;

/* Guarded by the background lock. */
static enum pause_kind present_kind;
static bool outlasts_exit;

bool
pause_goes_on(void)
{
	if (present_kind == PAUSE_FOR_CALL)
		return !background_is_stopped();
	return background_interruptions == outlasts_exit &&
	       (present_kind == PAUSE_ANYWAY || pause_waiter_count == 0);
}

static const char *
drain(uint64_t deadline_ms)
{
	struct backoff backoff = {.limit_ms = UINT64_MAX};
	while (!call_gate_is_empty()) {
		if (clock_now_ms() >= deadline_ms || !pause_goes_on())
			return "the job is inside a CUDA call";
		backoff_sleep(&backoff);
	}
	if (capture_is_under_way())
		return "the job is capturing a graph";
	if (!context_list_poll(deadline_ms, pause_goes_on))
		return "the job has work on the GPU";
	return NULL;
}

const char *
pause_begin(enum pause_kind kind)
{
	present_kind = kind;
	/* An exiting job that waits for room must still make way for others. */
	outlasts_exit =
		background_is_stopped() && sleep_totals.waiting_since_ms != 0;
	call_gate_close();
	const char *obstacle =
		drain(clock_now_ms() +
		      (kind == PAUSE_IF_IDLE ? IDLE_LIMIT_MS : DRAIN_LIMIT_MS));
	if (obstacle)
		pause_end();
	return obstacle;
}

void
pause_end(void)
{
	DEVICE_FOR_EACH (device)
		if (pool_is_asleep(device->pool))
			return;
	call_gate_open();
}
