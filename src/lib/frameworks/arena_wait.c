#include "frameworks/arena_wait.h"

#include "base/clock.h"
#include "base/lock.h"

#define DEVICE_LIMIT 64
#define LEAST_WAIT_MS 5000

/* From the error to Python's exit. */
#define MOST_AGE_MS 10000

/* Readings in a row that were all the same. */
struct span {
	uint64_t live_bytes;
	uint64_t peak_bytes;
	uint64_t first_ms;
	uint64_t last_ms;
};

struct spans {
	struct span latest;
	struct span latest_long;
};

static struct mutex lock = MUTEX(LOCK_LEAF);
static struct spans of_tensorflow[DEVICE_LIMIT], of_jax[DEVICE_LIMIT];

static struct spans *
spans_of(enum framework framework, int device)
{
	return &(framework == FRAMEWORK_JAX ? of_jax : of_tensorflow)[device];
}

void
arena_wait_note(enum framework framework, int device,
		const struct reading *reading)
{
	if (device >= DEVICE_LIMIT)
		return;
	struct spans *spans = spans_of(framework, device);
	struct span *span = &spans->latest;
	uint64_t now_ms = clock_now_ms();
	mutex_lock(&lock);
	if (span->first_ms == 0 ||
	    span->live_bytes != reading->now.live_bytes ||
	    span->peak_bytes != reading->peak_live_bytes)
		*span = (struct span){.live_bytes = reading->now.live_bytes,
				      .peak_bytes = reading->peak_live_bytes,
				      .first_ms = now_ms};
	span->last_ms = now_ms;
	if (now_ms - span->first_ms >= LEAST_WAIT_MS)
		spans->latest_long = *span;
	mutex_unlock(&lock);
}

uint64_t
arena_wait_live_bytes(enum framework framework, int device, uint64_t peak_bytes)
{
	if (device >= DEVICE_LIMIT)
		return peak_bytes;
	mutex_lock(&lock);
	struct span span = spans_of(framework, device)->latest_long;
	mutex_unlock(&lock);
	/* A peak that has risen since shows that the job was only resting. */
	return span.last_ms > 0 && span.peak_bytes == peak_bytes &&
			       clock_now_ms() - span.last_ms < MOST_AGE_MS
		       ? span.live_bytes
		       : peak_bytes;
}
