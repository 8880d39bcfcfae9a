/*
 * cooperate.h: when to look into the frameworks' caches, and when to empty
 * them.
 *
 * This has a thread of its own, in Python processes only. Entering Python from
 * a hook would deadlock: PyTorch holds its allocator's mutex there, and another
 * thread may wait for that while it holds the GIL.
 */
#pragma once

#include "core/device.h"

/* For the background thread, whose signal mask the new thread inherits. */
void cooperate_start(void);

/* A device has had its first request, so a framework may be about to show. */
void cooperate_note_first_use(void);

/* The framework that is making this thread's call, or FRAMEWORK_NONE. */
enum framework cooperate_caller(void);

/*
 * Empties the caches of frameworks other than the caller, if that may yield
 * `lacking_bytes`. It waits only briefly, and says whether any memory came
 * back. The caller holds no lock that a free needs.
 */
bool cooperate_reclaim(struct device *device, uint64_t lacking_bytes);

/* The same for another process, if POOL_RECLAIM_MS allows and the job idles. */
void cooperate_reclaim_for_neighbour(struct device *device);

/* Fills one entry for each framework, from what was last seen. */
void cooperate_recall(struct device *device, const struct usage *usage,
		      struct framework_figures *figures);
