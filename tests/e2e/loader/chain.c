/* Built twice. Each copy counts itself and the copies that come after it. */
#include <dlfcn.h>
#include <stddef.h>

int chain_length(size_t unused);
int cudnnCreate(size_t unused);
int cuMemAlloc_v2(size_t unused);

int
chain_length(size_t unused)
{
	int (*next)(size_t) = dlsym(RTLD_NEXT, "chain_length");
	return 1 + (next ? next(unused) : 0);
}

/* Names that look like the driver's, in a library that is not the driver. */
int
cudnnCreate(size_t unused)
{
	(void)unused;
	return 71;
}

int
cuMemAlloc_v2(size_t unused)
{
	(void)unused;
	return 72;
}
