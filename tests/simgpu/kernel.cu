/* kernel.cu: an ordinary CUDA program, for nvcc and the shared runtime. */
#include <stdio.h>

__device__ int launches;

__global__ void
touch(int *values)
{
	values[threadIdx.x] = launches++;
}

int
main()
{
	int *values;
	int sent = 42;
	int received = 0;
	cudaDeviceProp properties;
	cudaGetDeviceProperties(&properties, 0);
	cudaMalloc(&values, 1024);
	touch<<<1, 32>>>(values);
	cudaMemcpy(values, &sent, sizeof(sent), cudaMemcpyDefault);
	cudaMemcpy(&received, values, sizeof(sent), cudaMemcpyDeviceToHost);
	cudaError_t good = cudaGetLastError();
	touch<<<1, 2048>>>(values);
	cudaError_t bad = cudaGetLastError();

	/* The kernel's name says which argument is a pointer. */
	cudaFree(values);
	cudaMallocAsync(&values, 1024, NULL);
	cudaFreeAsync(values, NULL);
	touch<<<1, 32>>>(values);
	cudaError_t late = cudaDeviceSynchronize();

	printf("%s: %d, %s, %s, %s\n", properties.name, received,
	       cudaGetErrorName(good), cudaGetErrorName(bad), cudaGetErrorName(late));
	return received != sent || good || bad != cudaErrorInvalidConfiguration || late != cudaErrorIllegalAddress;
}
