/* entry_points.h: for jobs that use the driver without the runtime. */
#pragma once

#include "job.h"

void *job_driver_function(const char *symbol);

/* Calls a symbol that the header may hide, rename or lack. */
#define CALL(symbol, ...)                                                      \
	((CUresult(*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,   \
		      uintptr_t, uintptr_t))job_driver_function(#symbol))      \
		SEVEN_WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SEVEN_WORDS(a, b, c, d, e, f, g, ...)                                  \
	((uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d),       \
	 (uintptr_t)(e), (uintptr_t)(f), (uintptr_t)(g))

/* These start the driver, and work on the first device unless one is named. */
CUcontext job_enter_primary(int device);
CUresult job_create_context(CUcontext *context);
CUgreenCtx job_green_context(void);
