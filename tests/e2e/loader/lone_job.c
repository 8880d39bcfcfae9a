/* Prints what lone_runtime.c answers under POOL_LIMIT=1G. */
#include <cuda_runtime_api.h>
#include <stdio.h>

int
main(void)
{
	void *first;
	void *second;
	size_t free_bytes;
	size_t total_bytes;
	printf("%d", cudaMalloc(&first, 600 << 20));
	printf(" %d", cudaMalloc(&second, 600 << 20));
	cudaMemGetInfo(&free_bytes, &total_bytes);
	printf(" %zu %zu", free_bytes >> 20, total_bytes >> 20);
	printf(" %d", cudaFree(first));
	printf(" %d\n", cudaMalloc(&second, 600 << 20));
	return 0;
}
