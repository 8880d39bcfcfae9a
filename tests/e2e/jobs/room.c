/* Jobs whose requests fit, and must not be refused. */
#include <stdlib.h>
#include <string.h>

#include "job.h"

static cudaError_t
try_route(void **block, size_t size_bytes)
{
	if (strcmp(job_argument, "plain") == 0)
		return cudaMalloc(block, size_bytes);
	if (strcmp(job_argument, "ordered") == 0)
		return cudaMallocAsync(block, size_bytes, NULL);
	size_t pitch_bytes;
	return cudaMallocPitch(block, &pitch_bytes, MIB, size_bytes / MIB);
}

/* The driver has 4 GiB to give, whatever it reports. */
JOB(the_driver_decides_what_fits)
{
	void *blocks[2];
	OK(cudaFree(job_malloc(4096)));
	for (int i = 0; i < 3; i++)
		OK(cudaFree(job_malloc(1100 * MIB)));
	OK(try_route(&blocks[0], 512 * MIB));
	OK(try_route(&blocks[1], 3 * GIB));
	job_write(blocks[1], 3 * GIB, 1, NULL);
	job_expect(blocks[1], 3 * GIB, 1);
	EQUAL(try_route(&blocks[0], GIB), cudaErrorMemoryAllocation);
}

JOB(a_driver_that_is_not_ready_is_asked_again)
{
	for (int i = 0; i < 8; i++) {
		void *block = job_malloc(8 * MIB);
		job_write(block, 8 * MIB, i, NULL);
		job_expect(block, 8 * MIB, i);
	}
	COMPARE(simgpu_call_count("cuMemSetAccess"), >, 8);
}

#define STREAM_COUNT 600

/* The argument is a block's size in KiB. The cap is all of them together. */
JOB(a_request_waits_for_any_number_of_streams)
{
	static cudaStream_t streams[STREAM_COUNT];
	static void *blocks[STREAM_COUNT];
	size_t size_bytes = strtoull(job_argument, NULL, 10) * KIB;
	for (int i = 0; i < STREAM_COUNT; i++) {
		streams[i] = job_stream(SIMGPU_HELD);
		blocks[i] = job_malloc_on(size_bytes, streams[i]);
	}
	for (int i = 0; i < STREAM_COUNT; i++) {
		job_write(blocks[i], 256, 1, streams[i]);
		OK(cudaFreeAsync(blocks[i], streams[i]));
	}
	job_malloc_on(STREAM_COUNT * size_bytes, streams[0]);
}

JOB(a_drivers_error_is_not_taken_for_a_foreign_request)
{
	job_malloc(MIB);
	CUdeviceptr address;
	simgpu_fail_call("cuMemAlloc", 1, CUDA_ERROR_NOT_FOUND);
	EQUAL(cuMemAlloc(&address, 64 * MIB), CUDA_ERROR_NOT_FOUND);
}
