/*
 * monitor.h: enters Python, to empty a framework's cache or to read one that
 * does not report its tensors.
 *
 * This has a thread of its own, in Python processes only. Entering Python from
 * a hook would deadlock: PyTorch holds its allocator's mutex there, and another
 * thread may wait for that while it holds the GIL.
 */
#pragma once

#include "device/device.h"

/*
 * For the job's thread, so that a job cannot end before we are listening.
 * `interrupted` is called as Python ends on a Ctrl-C.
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
 * `lacking_bytes` and the GPU has no work pending. It waits only briefly, and
 * says whether any memory came back. The caller holds no lock that a free
 * needs.
 */
bool monitor_flush(struct device *device, uint64_t lacking_bytes);

/*
 * These two are for the background thread, and act if the settings allow and
 * the job idles. The second does not wait.
 */
void monitor_flush_for_neighbour(void);
void monitor_flush_at_idle(void);

/* As monitor_flush(), for all frameworks, whatever POOL_RECLAIM_MS says. */
void monitor_flush_on_command(struct device *device);

/* What that would give back, and a clause on why it has left a cache. */
uint64_t monitor_emptiable_bytes(struct device *device);
const char *monitor_why_unemptied(enum framework framework,
				  const struct framework_stats *stats);
