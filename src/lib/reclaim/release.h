/* release.h: runs one trim of a device's pool, and logs it. */
#pragma once

#include "device/snapshot.h"

/* Logs what has changed since `before`. */
void release_log(struct device *device, const struct device_snapshot *before,
		 const char *trigger);

/*
 * These two are for the background thread. The first goes on while the job is
 * busy, keeps the pages for `needed_bytes` of live memory, and returns whether
 * it gave anything back. The second does nothing while the GPU has work
 * pending, and returns whether it changed the pool.
 */
bool release_urgently(struct device *device, uint64_t needed_bytes,
		      const char *trigger);
bool release_at_idle(struct device *device);

/* As pool_trim_cache(), for the background thread. */
bool release_cache(struct device *device, struct pool_cache_trim options,
		   const char *trigger, uint64_t *bytes);

/* Gives back all that is free, the floor included. It is for sleep. */
void release_all_free(struct device *device);

/* For the background thread: gives back all that no queued work may use. */
void release_without_waiting(struct device *device, bool keeps_floor,
			     const char *trigger);

/* For the job: waits for pending frees first. False during a capture. */
bool release_on_request(struct device *device, bool keeps_floor);
