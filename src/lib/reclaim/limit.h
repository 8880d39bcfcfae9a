/*
 * limit.h: changes the cap of a running job. It is for the background thread,
 * which holds its lock.
 *
 * A cap never falls under what the job holds live. It stays there, so the job
 * can reuse what it frees, and follows whenever the job is quiet.
 */
#pragma once

#include "base/control.h"
#include "device/device.h"

/* `text` is a command's SIZE. After an obstacle nothing has changed. */
void limit_on_command(const char *text, struct control_reply *reply);

/* It starts zeroed. */
struct limit_timer {
	uint64_t seen_traffic;
	uint64_t due_ms;
};

/* For each tick. It brings a cap down towards a limit that it is over. */
void limit_check(struct limit_timer *timer, struct device *device);
