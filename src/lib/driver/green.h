/*
 * green.h: the job's green contexts. Each is a share of a primary context,
 * which owns its memory and whose fences cover its work. Every function is
 * thread-safe.
 */
#pragma once

#include "driver/driver.h"

struct green {
	struct CUgreenCtx_st *handle;
	CUcontext context; /* The same, as other calls name it. */
	CUcontext primary;
	int device;
};

/* False without host memory. */
bool green_add(const struct green *green);
bool green_find(const struct CUgreenCtx_st *handle, struct green *green);

/* The primary context of a green one. Any other context is its own owner. */
CUcontext green_owner(CUcontext context);

/* The current context if it is green, or else NULL. */
CUcontext green_current(void);

/*
 * Removes a green context that is, or belongs to, the context that has ended.
 * Gives it, or NULL if none is left.
 */
CUcontext green_remove_next(CUcontext ended);

/* It does nothing unless the context is green. False without host memory. */
bool green_add_stream(CUcontext context, CUstream handle);

/* Gives each stream of a green context once, and then NULL. */
CUstream green_take_stream(CUcontext context);

/* Gives the primary context, also once the green one has ended, or NULL. */
CUcontext green_remove_stream(CUstream handle);
