/*
 * adapter.h: what the sampler knows of each framework.
 *
 * Each function runs with the GIL, and with the device's context current. None
 * may import or initialise anything that the job has not.
 */
#pragma once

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
 * A pool's allocator may call Python under PyTorch's lock, so it could deadlock
 * to empty the cache of a job that has one. This needs no GIL.
 */
bool pytorch_has_user_pools(void);
