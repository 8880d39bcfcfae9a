/*
 * pause.h: brings the job's use of the GPU to a stop, so that live pages can
 * move. The caller holds the background lock from the beginning to the end.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

enum pause_kind {
	PAUSE_IF_IDLE, /* It gives way to the job's next call. */
	PAUSE_ANYWAY,  /* The job's calls wait, and its work may drain. */
	/* Likewise, but IPC readers and a context's end wait too. */
	PAUSE_FOR_CALL,
};

/* The threads that wait to pass the closed gate. */
extern atomic_uint pause_waiter_count;

/*
 * Closes the gate, and sees that no call is inside, no capture is open and no
 * work is queued. Returns NULL, or what the job is doing; then there is nothing
 * to end. It never waits without a bound.
 */
const char *pause_begin(enum pause_kind kind);

/* False when the pause should end: a call waits, or a context or the job ends.
 */
bool pause_goes_on(void);

/* Opens the gate, unless a pool is asleep. */
void pause_end(void);
