/* RMM's pool resource over cudaMalloc. It starts empty and grows on demand. */
#include <rmm/aligned.hpp>
#include <rmm/error.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include "allocator.h"
#include "support.h"

static rmm::mr::pool_memory_resource *pool;

void
allocator_start()
{
	try {
		pool = new rmm::mr::pool_memory_resource(
			rmm::mr::cuda_memory_resource(), 0);
	} catch (const std::exception &error) {
		fail("RMM", error.what());
	}
}

void *
allocator_take(size_t bytes, cudaStream_t stream)
{
	try {
		return pool->allocate(stream, bytes,
				      rmm::CUDA_ALLOCATION_ALIGNMENT);
	} catch (const rmm::out_of_memory &) {
		return nullptr;
	} catch (const std::exception &error) {
		fail("RMM", error.what());
	}
}

void
allocator_give(void *block, size_t bytes, cudaStream_t stream)
{
	pool->deallocate(stream, block, bytes, rmm::CUDA_ALLOCATION_ALIGNMENT);
}
