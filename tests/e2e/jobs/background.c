/* The background thread never waits for the job's GPU work. */
#include <stdlib.h>

#include "job.h"

static uint64_t
free_count(void)
{
	return simgpu_call_count("cuMemFree") +
	       simgpu_call_count("cuMemFreeAsync");
}

/* Each look at the card's pressure is one query of its free memory. */
static void
wait_for_looks(uint64_t count)
{
	uint64_t wanted = simgpu_call_count("cuMemGetInfo") + count;
	EVENTUALLY(simgpu_call_count("cuMemGetInfo") >= wanted ||
		   free_count() > 2);
}

/* On 24 GiB cards. The argument is the device whose stream stalls. */
JOB(cached_blocks_stay_while_work_is_pending)
{
	int busy_device = (int)strtol(job_argument, NULL, 10);
	void *large = job_malloc(22 * GIB);
	void *blocks[3];
	OK(cudaSetDevice(busy_device));
	if (busy_device != 0)
		OK(cudaDeviceEnablePeerAccess(0, 0));
	cudaStream_t busy = job_stream(SIMGPU_STALLED);
	OK(cudaSetDevice(0));
	cudaStream_t other = job_stream(SIMGPU_LAZY);

	/* A size that has come back twice is cached at its next free. */
	for (int i = 0; i < 3; i++) {
		blocks[i] = job_malloc(64 * MIB);
		OK(i < 2 ? cudaFree(blocks[i]) : cudaSuccess);
	}
	EQUAL(free_count(), 2);
	OK(cudaSetDevice(busy_device));
	job_write(large, MIB, 1, busy);
	OK(cudaSetDevice(0));
	OK(cudaFreeAsync(blocks[2], other));
	wait_for_looks(10);
	EQUAL(free_count(), 2);

	cudaGraph_t graph;
	OK(cudaStreamBeginCapture(other, cudaStreamCaptureModeThreadLocal));
	OK(cudaStreamEndCapture(other, &graph));

	OK(simgpu_set_pace(busy, SIMGPU_LAZY));
	EVENTUALLY(simgpu_used_bytes(0) == 22 * GIB);
}

static void
run_burst(cudaStream_t stream)
{
	void *blocks[64];
	for (int i = 0; i < 64; i++)
		blocks[i] = stream ? job_malloc_on(64 * MIB, stream)
				   : job_malloc(64 * MIB);
	COMPARE(simgpu_used_bytes(0), >=, 4 * GIB);
	for (int i = 0; i < 64; i++)
		OK(stream ? cudaFreeAsync(blocks[i], stream)
			  : cudaFree(blocks[i]));
	OK(cudaDeviceSynchronize());
}

/* Each burst waits for the idle pass. The argument is "ordered" or "plain". */
JOB(two_bursts_with_an_idle_pass_between)
{
	cudaStream_t stream =
		*job_argument == 'o' ? job_stream(SIMGPU_LAZY) : NULL;
	run_burst(stream);
	EVENTUALLY(simgpu_used_bytes(0) == 0);
	run_burst(stream);
	EVENTUALLY(simgpu_used_bytes(0) == 0);
}

/* The freed block's own stream is idle, so only the other work protects it. */
JOB(free_pages_stay_while_work_is_pending)
{
	int busy_device = (int)strtol(job_argument, NULL, 10);
	void *kept = job_malloc(2 * MIB);
	OK(cudaSetDevice(busy_device));
	if (busy_device != 0)
		OK(cudaDeviceEnablePeerAccess(0, 0));
	cudaStream_t busy = job_stream(SIMGPU_HELD);
	job_write(kept, 2 * MIB, 1, busy);
	OK(cudaSetDevice(0));
	cudaStream_t other = job_stream(SIMGPU_LAZY);
	OK(cudaFreeAsync(job_malloc_on(64 * MIB, other), other));
	job_wait_for_ticks(20);
	EQUAL(simgpu_used_bytes(0), 66 * MIB);

	OK(simgpu_set_pace(busy, SIMGPU_LAZY));
	EVENTUALLY(simgpu_used_bytes(0) == 2 * MIB);
}
