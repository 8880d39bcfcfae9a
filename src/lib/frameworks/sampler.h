/*
 * sampler.h: reads and empties the frameworks' caches, and keeps what it has
 * seen.
 */
#pragma once

#include <pthread.h>

#include "stats/snapshot.h"

/* What has been seen of the frameworks on one device. */
struct framework_records {
	int device;           /* Constant. */
	pthread_mutex_t lock; /* Guards the rest. Never held around Python. */
	struct framework_stats stats[FRAMEWORK_COUNT];
	uint64_t traffic[FRAMEWORK_COUNT];
	uint64_t quiet_since_ms;
	uint64_t next_scan_us;
};

void frameworks_init(struct framework_records *records, int device);

/* The framework that allocates through a library, or FRAMEWORK_NONE. */
enum framework holders_framework(const char *library);

/*
 * The latest figures. `taken` is what each framework's libraries have had from
 * CUDA, which stands in for what it does not show.
 */
void bridge_recall(struct framework_records *records,
		   const struct counter *taken, struct framework_stats *stats);

/* How long no tensor has been seen to come or go. */
uint64_t frameworks_quiet_ms(struct framework_records *records);

/* Whether a framework's cache may be emptied, as far as is known. */
bool sampler_can_empty(struct framework_records *records,
		       enum framework framework);

/* The rest need the GIL. */

/* If so, this thread neither reads it, unless thoroughly, nor empties it. */
bool sampler_could_deadlock(enum framework framework);

/*
 * Reads a framework, and returns what emptying its cache could give back. The
 * index needs a survey of every block, which is rationed unless `is_thorough`.
 */
uint64_t sampler_read(struct framework_records *records,
		      enum framework framework, bool is_thorough);

/* Returns what was given back. */
uint64_t sampler_empty(struct framework_records *records,
		       enum framework framework);

/* Whether the device has finished the frameworks' queued work. */
bool sampler_device_is_idle(struct framework_records *records);
