/*
 * A limiter in the style of HAMi. Its dlsym answers with its own functions,
 * whatever the handle, and it finds the driver's with glibc's dlsym.
 */
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#ifdef EXPORTS_ITS_HOOKS
#define HOOK_VISIBILITY "default"
#else
#define HOOK_VISIBILITY "hidden"
#endif

#define LIMIT_BYTES ((size_t)3 << 30)

__attribute__((visibility(HOOK_VISIBILITY))) int
cuMemAlloc_v2(void *block, size_t size_bytes);

static void *
real_dlsym(void *handle, const char *name)
{
	void *libc = dlopen("libc.so.6", RTLD_LAZY);
	void *(*real)(void *, const char *) =
		dlvsym(libc, "dlsym", "GLIBC_2.34");
	if (!real)
		real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
	return real(handle, name);
}

int
cuMemAlloc_v2(void *block, size_t size_bytes)
{
	int (*real)(void *, size_t) =
		real_dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemAlloc_v2");
	return size_bytes > LIMIT_BYTES ? 2 : real(block, size_bytes);
}

void *
dlsym(void *restrict handle, const char *restrict name)
{
	return strcmp(name, "cuMemAlloc_v2") == 0 ? (void *)cuMemAlloc_v2
						  : real_dlsym(handle, name);
}
