/*
 * Has no link to CUDA, but weak references to a call that the simulated driver
 * has, and to one that it lacks. It prints their results.
 */
#include <stdio.h>

__attribute__((weak)) int cuDriverGetVersion(int *version);
__attribute__((weak)) int cuGLInit(void);

int
main(void)
{
	int version;
	printf("%d ", cuDriverGetVersion ? cuDriverGetVersion(&version) : -1);
	printf("%d\n", cuGLInit ? cuGLInit() : -1);
	return 0;
}
