/*
 * sigterm.h: has the summary written when SIGTERM is about to end the process.
 *
 * The handler only wakes a thread of ours, which writes it and then raises the
 * signal again. The interrupted thread waits for that.
 */
#pragma once

#include <stdbool.h>

/* `finish` is called on our thread until it says that there is a summary. */
void sigterm_start(bool (*finish)(void));

/* Does not return if SIGTERM has come, so that nothing changes the status. */
void sigterm_wait_if_ending(void);

/* Whether this thread may hold a lock that the summary needs. */
extern _Thread_local volatile bool sigterm_is_deferred
	__attribute__((tls_model("initial-exec")));

static inline void
sigterm_end_deferral(const bool *was_deferred)
{
	sigterm_is_deferred = *was_deferred;
}

/* Until the end of the block, SIGTERM lets this thread go on. */
#define SIGTERM_DEFER()                                                        \
	__attribute__((cleanup(sigterm_end_deferral), unused))                 \
	const bool was_deferred = sigterm_is_deferred;                         \
	sigterm_is_deferred = true
