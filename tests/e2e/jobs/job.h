/*
 * job.h: small CUDA programs for the end-to-end tests. `jobs NAME` runs one, in
 * a process of its own, and fails at the first check that does not hold.
 */
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/units.h"
#include "simgpu/simgpu.h"
#include "vrampool.h"

#define JOB(name)                                                              \
	static void name(void);                                                \
	__attribute__((constructor)) static void register_##name(void)         \
	{                                                                      \
		job_register(#name, name);                                     \
	}                                                                      \
	static void name(void)

#define CHECK(condition)                                                       \
	((condition) ? (void)0 : job_fail(__FILE__, __LINE__, #condition, 0, 0))

#define COMPARE(a, relation, b)                                                \
	do {                                                                   \
		uint64_t left = (uint64_t)(a);                                 \
		uint64_t right = (uint64_t)(b);                                \
		if (!(left relation right))                                    \
			job_fail(__FILE__, __LINE__, #a " " #relation " " #b,  \
				 left, right);                                 \
	} while (0)

#define EQUAL(a, b) COMPARE(a, ==, b)
#define OK(call) EQUAL(call, 0)

/* Waits for the background thread. The limit only ends a hang. */
#define EVENTUALLY(condition)                                                  \
	for (int tries = 0; !(condition); tries++, job_sleep_ms(2))            \
	CHECK(tries < 30000 && #condition)

/* One size for each way that a block is kept: slab, chunk and large. */
#define JOB_SIZE_COUNT 3
extern const size_t job_sizes[JOB_SIZE_COUNT];

/* What follows the job's name on the command line, or "". */
extern const char *job_argument;

void job_register(const char *name, void (*run)(void));
_Noreturn void job_fail(const char *file, int line, const char *text,
			uint64_t left, uint64_t right);
void job_sleep_ms(int duration_ms);

/*
 * Returns once the background thread has run that many whole ticks, as counted
 * by the samples in the log. The test must set POOL_LOG_INTERVAL_MS.
 */
void job_wait_for_ticks(int count);

struct vrampool_stats job_stats(int device);
uint64_t job_free_mib(void);
enum vrampool_status job_defragment(void);
enum vrampool_status job_release(void);

void *job_malloc(size_t size_bytes);
void *job_malloc_on(size_t size_bytes, cudaStream_t stream);
cudaStream_t job_stream(enum simgpu_pace pace);

/* A new pool of the driver's on the first card, which keeps what is freed. */
cudaMemPool_t job_memory_pool(void);

/* These touch a few places across the block; the write is only queued. */
void job_write(void *block, size_t size_bytes, int value, cudaStream_t stream);
void job_expect(const void *block, size_t size_bytes, int value);

/* For tests/support/member.py: answers each verb and number with a number. */
void job_serve(uint64_t (*obey)(const char *verb, uint64_t number));

/* Prints a line for the test, and waits for one back. */
void job_rendezvous(const char *line);
