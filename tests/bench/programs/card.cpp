/* Prints the name of device 0, once the allocator has served a block there. */
#include <cstdio>
#include <unistd.h>

#include "allocator.h"
#include "support.h"

int
main()
{
	start();
	if (!allocator_take(KIB, nullptr))
		fail("card", "the first allocation was refused");
	cudaDeviceProp properties;
	check(cudaGetDeviceProperties(&properties, 0),
	      "cudaGetDeviceProperties");
	puts(properties.name);
	_exit(fflush(stdout) != 0);
}
