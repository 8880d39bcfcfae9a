/*
 * disposition.h: catches SIGTERM while the job leaves it at its default, and
 * hides that from the job. The job's own handlers go to the kernel as they are.
 *
 * Nothing here takes a lock. After disposition_start(), all of it may be called
 * in a signal handler, and in a child of fork() or vfork().
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* `info` and `context` are NULL where the kernel has not given them. */
typedef void disposition_handler(const siginfo_t *info, const void *context);

/* Call once. `handler` then runs in this process in place of the default. */
void disposition_start(disposition_handler *handler);

/* Whether the job has left the default, or set it. */
bool disposition_is_default(void);

/* Gives the default back to the kernel, and takes it again. */
void disposition_suspend(void);
void disposition_resume(void);

/* These bracket a job's call that sets `handler`. It must set the result. */
sighandler_t disposition_begin_change(sighandler_t handler);
void disposition_end_change(void);

/* These turn what the kernel has told into what the job had set. */
void disposition_hide(struct sigaction *action);
sighandler_t disposition_hide_handler(sighandler_t handler);

/* Whatever the job has set, this sends the thread a SIGTERM that is fatal. */
void disposition_raise_default(void);
