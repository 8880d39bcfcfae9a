/* A job for the commands of test_control.py. tests/support/member.py drives it.
 */
#include <string.h>

#include "marked.h"

#define BLOCK_LIMIT 64

/* What the marking kernels take of the card. */
#define CODE_MIB 2

static struct {
	void *start;
	size_t size_bytes;
	cudaStream_t stream; /* NULL for a block of cudaMalloc. */
} blocks[BLOCK_LIMIT];
static size_t block_count;

static cudaStream_t
own_stream(void)
{
	static cudaStream_t stream;
	if (!stream)
		stream = job_stream(SIMGPU_LAZY);
	return stream;
}

/* Gives 0 if it is refused. */
static uint64_t
take(uint64_t mib, cudaStream_t stream)
{
	CHECK(block_count < BLOCK_LIMIT);
	void *start;
	if (stream ? cudaMallocAsync(&start, mib * MIB, stream)
		   : cudaMalloc(&start, mib * MIB))
		return 0;
	if (stream)
		OK(cudaStreamSynchronize(stream));
	marked_write(start, mib * MIB, block_count);
	blocks[block_count].start = start;
	blocks[block_count].stream = stream;
	blocks[block_count++].size_bytes = mib * MIB;
	return 1;
}

static uint64_t
drop(void)
{
	block_count--;
	void *start = blocks[block_count].start;
	cudaStream_t stream = blocks[block_count].stream;
	return stream ? cudaFreeAsync(start, stream) : cudaFree(start);
}

static uint64_t
check(void)
{
	for (size_t i = 0; i < block_count; i++)
		marked_expect(blocks[i].start, blocks[i].size_bytes, i);
	return 0;
}

/* Queues work on the last block that does not end until it is let go. */
static uint64_t
stall(bool is_stalled)
{
	OK(simgpu_set_pace(own_stream(),
			   is_stalled ? SIMGPU_STALLED : SIMGPU_LAZY));
	if (!is_stalled)
		return cudaStreamSynchronize(own_stream());
	return marked_launch(SIMGPU_ADD,
			     (uintptr_t)blocks[block_count - 1].start, 64, 0,
			     own_stream());
}

static uint64_t
capture(bool begins)
{
	cudaGraph_t graph;
	return begins ? cudaStreamBeginCapture(own_stream(),
					       cudaStreamCaptureModeGlobal)
		      : cudaStreamEndCapture(own_stream(), &graph);
}

static uint64_t
keep_driver_pool(void)
{
	return cudaDeviceSetMemPool(0, job_memory_pool());
}

static uint64_t
query_mib(const char *name, uint64_t device)
{
	size_t free_bytes;
	size_t total_bytes;
	if (!strcmp(name, "size")) {
		OK(cuDeviceTotalMem(&total_bytes, (int)device));
		return total_bytes / MIB;
	}
	if (!strcmp(name, "card"))
		return simgpu_used_bytes((int)device) / MIB - CODE_MIB;
	if (!strcmp(name, "cap"))
		return job_stats((int)device).cap_bytes / MIB;
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	COMPARE(free_bytes, <=, total_bytes);
	if (!strcmp(name, "total"))
		return total_bytes / MIB;
	CHECK(!strcmp(name, "free"));
	return free_bytes / MIB;
}

static uint64_t
obey(const char *verb, uint64_t number)
{
	if (!strcmp(verb, "echo"))
		return number;
	if (!strcmp(verb, "take"))
		return take(number, NULL);
	if (!strcmp(verb, "take_async"))
		return take(number, own_stream());
	if (!strcmp(verb, "drop"))
		return drop();
	if (!strcmp(verb, "check"))
		return check();
	if (!strcmp(verb, "stall"))
		return stall(number);
	if (!strcmp(verb, "capture"))
		return capture(number);
	if (!strcmp(verb, "device"))
		return cudaSetDevice((int)number);
	if (!strcmp(verb, "driver_pool"))
		return keep_driver_pool();
	return query_mib(verb, number);
}

JOB(controlled)
{
	job_serve(obey);
}
