/* wake.h: lets a call through the gate, and wakes the job first if need be. */
#pragma once

#include "common/call_gate.h"
#include "driver/driver.h"
#include "stats/sleep.h"

/*
 * For a thread that has found the gate closed, and holds no lock of ours. After
 * success it is inside. Else the call must fail with that error; no data is
 * lost, and the next call tries again.
 */
CUresult wake_at_gate(void);

/* These bracket our own use of device memory on the job's behalf. */
static inline CUresult
wake_enter(void)
{
	return !call_gate_is_on() || call_gate_try_enter() ? CUDA_SUCCESS
							   : wake_at_gate();
}

static inline void
wake_leave(void)
{
	if (call_gate_is_on())
		call_gate_leave();
}

/*
 * Wakes the job as a call would, but waits for room no longer than that, unless
 * it is -1, and only while `is_wanted`, if given, says so. The caller is
 * outside the gate, and holds no lock of ours.
 */
CUresult wake_now(int64_t timeout_ms, bool (*is_wanted)(void),
		  struct wake_report *report);
