/*
 * adapter.h: what the sampler knows of each framework.
 *
 * Each function runs with the GIL, and with the device's context current. None
 * may import or initialise anything that the job has not.
 */
#pragma once

#include "common/thread.h"
#include "frameworks/python.h"
#include "stats/frameworks.h"

_Static_assert(PYTHON_NO_NUMBER == STAT_UNKNOWN, "a missing figure is unknown");

struct adapter {
	/* Reading runs no Python code, so no other thread runs meanwhile. */
	bool keeps_gil;
	/* False if the job has not started the framework on this device. */
	bool (*read)(int device, struct reading *reading);
	void (*empty_cache)(void); /* May be NULL. */
};

extern const struct adapter pytorch_adapter;
extern const struct adapter tensorflow_adapter;
extern const struct adapter jax_adapter;
extern const struct adapter cupy_adapter;
extern const struct adapter paddle_adapter;

/*
 * A framework holds its allocator's lock while it calls CUDA, which may wait
 * for the GPU. To wait for that lock with the GIL would stop every Python
 * thread. So ask this right before a call that takes the lock.
 */
static inline bool
adapter_may_lock(void)
{
	return thread_plain_call_count == 0;
}

/* Reads a stream-ordered allocator by our own counts, and so with no lock. */
void adapter_read_counts(int device, enum framework framework,
			 struct reading *reading);

/*
 * A pool's allocator may call Python under PyTorch's lock, so it could deadlock
 * to empty the cache of a job that has one. This needs no GIL.
 */
bool pytorch_has_user_pools(void);
