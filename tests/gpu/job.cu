/*
 * An ordinary CUDA program, run under POOL_LIMIT=256M on a real card.
 * --ignore-values is for the simulator, where kernels do not compute.
 */
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define NO_CARD 69

#define CHECK(condition)                                                       \
	do {                                                                   \
		if (!(condition)) {                                            \
			fprintf(stderr, "line %d: %s\n", __LINE__, #condition);\
			exit(1);                                               \
		}                                                              \
	} while (0)
#define OK(call) CHECK((call) == cudaSuccess)

static const size_t cap_bytes = 256 << 20;
static bool ignores_values;

__global__ static void
fill(int *block, size_t count, int value, long long delay_cycles)
{
	for (long long start = clock64(); clock64() - start < delay_cycles;)
		;
	for (size_t i = threadIdx.x; i < count; i += blockDim.x)
		block[i] = value;
}

static void
expect(const int *block, size_t count, int value)
{
	std::vector<int> found(count);
	OK(cudaMemcpy(found.data(), block, count * sizeof(int),
		      cudaMemcpyDeviceToHost));
	CHECK(ignores_values || found == std::vector<int>(count, value));
}

static void
the_cap_holds()
{
	size_t free_bytes, total_bytes;
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	CHECK(total_bytes == cap_bytes);
	void *block;
	CHECK(cudaMalloc(&block, 2 * cap_bytes) == cudaErrorMemoryAllocation);
	CHECK(cudaGetLastError() == cudaErrorMemoryAllocation);
	OK(cudaGetLastError());
	OK(cudaMalloc(&block, cap_bytes / 2));
	OK(cudaFree(block));
}

static void
a_late_kernel_spoils_no_new_block(size_t count, bool is_ordered)
{
	cudaStream_t slow, quick;
	OK(cudaStreamCreateWithFlags(&slow, cudaStreamNonBlocking));
	OK(cudaStreamCreateWithFlags(&quick, cudaStreamNonBlocking));
	size_t size_bytes = count * sizeof(int);
	int *first, *second;
	OK(is_ordered ? cudaMallocAsync(&first, size_bytes, slow)
		      : cudaMalloc(&first, size_bytes));
	fill<<<1, 256, 0, slow>>>(first, count, 1, 100000000);
	OK(is_ordered ? cudaFreeAsync(first, slow) : cudaFree(first));
	OK(is_ordered ? cudaMallocAsync(&second, size_bytes, quick)
		      : cudaMalloc(&second, size_bytes));
	fill<<<1, 256, 0, quick>>>(second, count, 2, 0);
	OK(cudaDeviceSynchronize());
	expect(second, count, 2);
	OK(cudaFree(second));
	OK(cudaStreamDestroy(slow));
	OK(cudaStreamDestroy(quick));
}

int
main(int argc, char **argv)
{
	ignores_values = argc > 1 && strcmp(argv[1], "--ignore-values") == 0;
	int count = 0;
	if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
		fputs("there is no card that this runtime can use\n", stderr);
		return NO_CARD;
	}
	the_cap_holds();
	for (size_t words : {750, 150000, 1300000})
		for (bool is_ordered : {false, true})
			a_late_kernel_spoils_no_new_block(words, is_ordered);
	return 0;
}
