/* PyTorch's caching allocator, which PYTORCH_ALLOC_CONF configures. */
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/PeerToPeerAccess.h>

#include "allocator.h"

namespace caching = c10::cuda::CUDACachingAllocator;

void
allocator_start()
{
	/* These are the two steps of torch.cuda.init() that it relies on. */
	caching::init(c10::cuda::device_count());
	c10::cuda::detail::init_p2p_access_cache(c10::cuda::device_count());
}

void *
allocator_take(size_t bytes, cudaStream_t stream)
{
	try {
		return caching::raw_alloc_with_stream(bytes, stream);
	} catch (const c10::OutOfMemoryError &) {
		return nullptr;
	}
}

void
allocator_give(void *block, size_t, cudaStream_t)
{
	caching::raw_delete(block);
}
