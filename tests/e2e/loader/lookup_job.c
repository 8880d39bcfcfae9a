/*
 * Finds the driver as a static runtime does, and prints its answers to requests
 * of 2 and 4 GiB. With an argument, it ends by _exit().
 */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int
main(int count, char **arguments)
{
	(void)arguments;
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	int (*init)(unsigned) = dlsym(driver, "cuInit");
	int (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
	int (*enter)(void *) = dlsym(driver, "cuCtxSetCurrent");
	int (*alloc)(void **, size_t) = dlsym(driver, "cuMemAlloc_v2");
	void *context;
	void *block;
	if (init(0) || retain(&context, 0) || enter(context))
		return 1;
	printf("%d ", alloc(&block, (size_t)2 << 30));
	printf("%d\n", alloc(&block, (size_t)4 << 30));
	fflush(stdout);
	if (count > 1)
		_exit(0);
	return 0;
}
