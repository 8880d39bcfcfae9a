/*
 * vrampool.h: for programs that want to ask the pool, or tell it, something.
 *
 * No job needs this header. Link with -lvrampool, or look the functions up
 * with dlsym(RTLD_DEFAULT, ...) to run with and without the preload. They are
 * thread-safe, and none of them starts CUDA.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum vrampool_status {
	VRAMPOOL_OK = 0,
	/* The library is disabled, or the process has not used CUDA. */
	VRAMPOOL_INACTIVE = 1,
	/* The process has not used that device. */
	VRAMPOOL_NO_DEVICE = 2,
	/* A capture is under way, or the job cannot wake. Nothing was done. */
	VRAMPOOL_BUSY = 3,
	VRAMPOOL_INVALID_ARGUMENT = 4,
};

#define VRAMPOOL_ALL_DEVICES (-1)

/* The figures of docs/log.md. Later releases only add fields at the end. */
struct vrampool_stats {
	uint64_t total_bytes;
	uint64_t cap_bytes;
	uint64_t live_bytes;
	uint64_t peak_live_bytes;
	uint64_t held_bytes;
	uint64_t peak_held_bytes;
	uint64_t pool_free_bytes;
	uint64_t largest_free_bytes;
	uint64_t stranded_bytes;
	double fragmentation_percent;
	double peak_fragmentation_percent;
	uint64_t allocations;
	uint64_t frees;
	uint64_t pool_hits;
	uint64_t refusals;
	uint64_t defrag_passes;
	/* These are on the host, and are not held. */
	uint64_t sleeping_bytes;
	uint64_t spilled_bytes;
	uint64_t peak_spilled_bytes;
	/* These are of the whole process. */
	uint64_t sleeps;
	uint64_t wakes;
	double asleep_seconds;
	double waited_seconds;
};

/* The library's version, such as "0.1.0". */
const char *vrampool_version(void);

/* Fills `stats` for a CUDA device ordinal. Pass sizeof(*stats) as `size`. */
enum vrampool_status
vrampool_get_stats(int ordinal, struct vrampool_stats *stats, size_t size);

/* Wakes the job, waits for pending frees, and does what an idle pass does. */
enum vrampool_status vrampool_defragment(int ordinal);

/*
 * Waits for pending frees, then gives all free memory back to the card. That
 * includes the floor, which the next idle pass takes again.
 */
enum vrampool_status vrampool_release(int ordinal);

/* Writes the current figures to the log, as a `sample` record. */
enum vrampool_status vrampool_write_report(void);

#ifdef __cplusplus
}
#endif
