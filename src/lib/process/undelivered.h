/*
 * undelivered.h: a SIGTERM that has been sent and has not reached its handler.
 */
#pragma once

#include <stdbool.h>

/*
 * Some waits in the kernel, such as those for NFS, end only for a signal that
 * is not caught. This tells whether SIGTERM is pending for a main thread that
 * is in such a wait. The caller must have it blocked.
 */
bool undelivered_has_sigterm(void);

/*
 * A thread can be preempted after it has taken the signal and before the
 * handler has noted it, and an exec would end that thread. This gives the other
 * threads up to a second to get that far. It may be called from a handler.
 */
void undelivered_wait_for_threads(void);
