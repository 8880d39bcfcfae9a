/*
 * undelivered.h: finds a SIGTERM that cannot reach its handler. Some waits in
 * the kernel, such as those for NFS, end only for a signal that is not caught.
 */
#pragma once

#include <stdbool.h>

/*
 * Whether SIGTERM is pending for a main thread that is in such a wait. The
 * caller must have it blocked.
 */
bool undelivered_has_sigterm(void);
