/*
 * monitor.h: when to look into the frameworks' caches, and when to empty
 * them.
 *
 * This has a thread of its own, in Python processes only. Entering Python from
 * a hook would deadlock: PyTorch holds its allocator's mutex there, and another
 * thread may wait for that while it holds the GIL.
 */
#pragma once

#include "device/device.h"

/*
 * For the job's thread, so that a job cannot end, or run out of memory, before
 * we are listening. `interrupted` is called as Python ends on a Ctrl-C.
 */
void monitor_start(void (*interrupted)(void));

/*
 * For the background thread, after that. It finds an interpreter that the
 * program has loaded itself, with dlsym(), which erases dlerror().
 */
void monitor_start_late(void);

/* A device has had its first request, so a framework may be about to show. */
void monitor_note_first_use(void);

/*
 * Empties the caches of frameworks other than the caller, if that may yield
 * `lacking_bytes`. It waits only briefly, and says whether any memory came
 * back. The caller holds no lock that a free needs.
 */
bool monitor_flush(struct device *device, uint64_t lacking_bytes);

/* The same for another process, if POOL_RECLAIM_MS allows and the job idles. */
void monitor_flush_for_neighbour(struct device *device);
