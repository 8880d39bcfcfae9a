/* A short C++ job whose last tensor fits a 2 GiB card only if it is paged. */
#include <c10/cuda/CUDACachingAllocator.h>

#include <cstdio>

namespace caching = c10::cuda::CUDACachingAllocator;

static c10::DataPtr
tensor(size_t mib)
{
	return caching::get()->allocate(mib << 20);
}

int
main()
{
	caching::init(c10::cuda::device_count());
	tensor(1400);
	c10::DataPtr small = tensor(24);
	try {
		c10::DataPtr large = tensor(1700);
		bool is_usable = cudaMemset(large.get(), 1, 1 << 20) == 0 &&
				 cudaDeviceSynchronize() == 0;
		std::puts(is_usable ? "fits" : "faults");
	} catch (const c10::OutOfMemoryError &) {
		std::puts("refused");
	}
}
