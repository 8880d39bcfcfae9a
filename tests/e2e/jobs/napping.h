/*
 * napping.h: for jobs that soon fall asleep by themselves, with one marked
 * block. The test sets POOL_SLEEP=auto, a short POOL_SLEEP_MS and
 * POOL_LOG_INTERVAL_MS.
 */
#pragma once

#include "marked.h"

#define NAPPING_BYTES (4 * MIB)
#define NAPPING_SEED 5

extern CUdeviceptr napping_block;

void napping_start(void);
bool napping_is_asleep(void);
void napping_wait(void);

/* Returns once the job would have slept, had nothing stood in the way. */
void napping_expect_none(void);

/* It changes at each wake, and only then. */
uint64_t napping_wake_mark(void);

/* Checks all the block's marks. */
void napping_finish(void);

/* Expects the call to wake the job, which is put to sleep first, and succeed.
 */
#define WAKES(call)                                                            \
	do {                                                                   \
		napping_wait();                                                \
		uint64_t mark = napping_wake_mark();                           \
		OK(call);                                                      \
		CHECK(napping_wake_mark() != mark);                            \
	} while (0)

/* The symbol by "dlsym", by "default" lookup, or by cuGetProcAddress. */
void *napping_find(const char *route, const char *name, const char *suffix);
