/*
 * sampler.h: reads and empties the frameworks' caches, and keeps what it has
 * seen.
 */
#pragma once

#include <pthread.h>

#include "stats/snapshot.h"

/* What has been seen of the frameworks on one device. */
struct bridge {
	int device;           /* Constant. */
	pthread_mutex_t lock; /* Guards the rest. Never held around Python. */
	struct framework_figures figures[FRAMEWORK_COUNT];
	uint64_t traffic[FRAMEWORK_COUNT];
	uint64_t quiet_since_ms;
	uint64_t next_survey_us;
};

void bridge_init(struct bridge *bridge, int device);

/* The framework that allocates through a library, or FRAMEWORK_NONE. */
enum framework bridge_framework_of(const char *library);

/*
 * The latest figures. `taken` is what each framework's libraries have had from
 * CUDA, which stands in for what it does not show.
 */
void bridge_recall(struct bridge *bridge, const struct share *taken,
		   struct framework_figures *figures);

/* How long no tensor has been seen to come or go. */
uint64_t bridge_quiet_ms(struct bridge *bridge);

/* Whether a framework's cache may be emptied, as far as is known. */
bool bridge_can_empty(struct bridge *bridge, enum framework framework);

/* The rest need the GIL. */

/* If so, this thread neither reads it, unless thoroughly, nor empties it. */
bool bridge_could_deadlock(enum framework framework);

/*
 * Reads a framework, and returns what emptying its cache could give back. The
 * index needs a survey of every block, which is rationed unless `is_thorough`.
 */
uint64_t bridge_read(struct bridge *bridge, enum framework framework,
		     bool is_thorough);

/* Returns what was given back. */
uint64_t bridge_empty(struct bridge *bridge, enum framework framework);

/* Whether the device has finished the frameworks' queued work. */
bool bridge_device_is_idle(struct bridge *bridge);
