/* Somebody else's dlsym wrapper. It answers one name and passes on the rest. */
#include <dlfcn.h>
#include <string.h>

static int
wrapped(size_t unused)
{
	(void)unused;
	return 73;
}

void *
dlsym(void *restrict handle, const char *restrict name)
{
	if (strcmp(name, "wrapped") == 0)
		return (void *)wrapped;
	void *(*real)(void *, const char *) =
		dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
	if (!real)
		real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
	void *(*next)(void *, const char *) = real(RTLD_NEXT, "dlsym");
	return (next ? next : real)(handle, name);
}
