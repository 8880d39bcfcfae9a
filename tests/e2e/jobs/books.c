/* Jobs that check what is charged and reported. */
#include <string.h>

#include "job.h"

/* Under POOL_LIMIT=1G. The next block must wait for the last one to go. */
static void
expect_the_cap_to_hold(cudaStream_t slow)
{
	COMPARE(job_stats(0).held_bytes, >=, 900 * MIB);
	job_malloc(900 * MIB);
	COMPARE(simgpu_peak_used_bytes(0), <=, GIB);
	OK(cudaStreamQuery(slow));
}

/* The argument says whether the block is exported. */
JOB(a_block_is_charged_until_its_stream_frees_it)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	void *block = job_malloc(900 * MIB);
	cudaIpcMemHandle_t handle;
	if (*job_argument)
		OK(cudaIpcGetMemHandle(&handle, block));
	job_write(block, MIB, 1, slow);
	OK(cudaFreeAsync(block, slow));
	expect_the_cap_to_hold(slow);
}

/* The argument says whether the pool is destroyed before the free or after. */
JOB(a_destroyed_pool_is_charged_until_its_frees_finish)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	cudaMemPool_t pool = job_memory_pool();
	void *block;
	OK(cudaMallocFromPoolAsync(&block, 900 * MIB, pool, slow));
	job_write(block, MIB, 1, slow);
	bool is_first = strcmp(job_argument, "before") == 0;
	if (is_first)
		OK(cudaMemPoolDestroy(pool));
	OK(cudaFreeAsync(block, slow));
	if (!is_first)
		OK(cudaMemPoolDestroy(pool));
	expect_the_cap_to_hold(slow);
}

JOB(only_a_size_that_comes_back_is_cached_by_an_ordered_free)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	for (int i = 0; i < 3; i++) {
		OK(cudaFreeAsync(job_malloc(900 * MIB), stream));
		OK(cudaDeviceSynchronize());
		EQUAL(simgpu_used_bytes(0), i < 2 ? 0 : 900 * MIB);
	}
}

JOB(a_finished_free_is_no_part_of_the_next_peak)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	for (size_t mib = 900; mib > 600; mib -= 100) {
		OK(cudaFreeAsync(job_malloc(mib * MIB), stream));
		OK(cudaStreamSynchronize(stream));
	}
	EQUAL(job_stats(0).peak_held_bytes, 900 * MIB);
}

/* With pages of 32 MiB. */
JOB(an_empty_chunk_is_a_free_block_of_one_page)
{
	job_malloc(12 * MIB);
	OK(cudaFree(job_malloc(4096)));
	EQUAL(job_stats(0).largest_free_bytes, 32 * MIB);
}

/* On a card of 8 GiB. */
JOB(free_memory_is_reported_once)
{
	cudaMemPool_t pool;
	uint64_t threshold = UINT64_MAX;
	OK(cudaDeviceGetDefaultMemPool(&pool, 0));
	OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold,
				   &threshold));
	job_malloc_on(GIB, NULL);
	OK(cudaFreeAsync(job_malloc_on(4 * GIB, NULL), NULL));
	OK(cudaDeviceSynchronize());

	size_t free_bytes;
	size_t total_bytes;
	uint64_t reserved_bytes;
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent,
				   &reserved_bytes));
	EQUAL(reserved_bytes, 5 * GIB);
	COMPARE(free_bytes + reserved_bytes, <=, total_bytes);
	COMPARE(free_bytes + reserved_bytes, >=, total_bytes - 2 * MIB);

	OK(cudaMemPoolTrimTo(pool, 0));
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	COMPARE(free_bytes + GIB, >=, total_bytes - 2 * MIB);
}

static void
create_handle(size_t size_bytes)
{
	CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
					  .location.type =
						  CU_MEM_LOCATION_TYPE_DEVICE};
	CUmemGenericAllocationHandle handle;
	OK(cuMemCreate(&handle, size_bytes, &properties, 0));
}

/* With a floor and a cap of 1 GiB. The argument names the first route. */
JOB(any_route_takes_the_floor)
{
	OK(cudaFree(NULL));
	void *block;
	size_t pitch_bytes;
	if (strcmp(job_argument, "handle") == 0)
		create_handle(32 * MIB);
	else if (strcmp(job_argument, "pitched") == 0)
		OK(cudaMallocPitch(&block, &pitch_bytes, MIB, 32));
	else
		OK(cudaMallocFromPoolAsync(&block, 32 * MIB, job_memory_pool(),
					   NULL));
	EQUAL(simgpu_used_bytes(0), GIB);
	create_handle(992 * MIB);
	EQUAL(simgpu_peak_used_bytes(0), GIB);
}
