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
	/* Whether this thread could deadlock by entering it. May be NULL. */
	bool (*could_deadlock)(void);
	/* False if the job has not started the framework on this device. */
	bool (*read)(int device, struct reading *reading);
	/* These may be NULL. A scan looks at every block, for the index. */
	void (*scan_blocks)(int device, struct reading *reading);
	void (*empty_cache)(void);
};

extern const struct adapter pytorch_adapter;
extern const struct adapter tensorflow_adapter;
extern const struct adapter jax_adapter;
extern const struct adapter cupy_adapter;
extern const struct adapter paddle_adapter;

/*
 * Set before the first read. PyTorch calls it, with the GIL and on the job's
 * thread, just before it raises an out-of-memory error.
 */
extern void (*pytorch_on_error)(int device, uint64_t requested_bytes);
