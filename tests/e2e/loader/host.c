/* A program with no link to CUDA. Its arguments are steps, run in turn. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *library = RTLD_DEFAULT;

static void
print_origin(const void *symbol)
{
	Dl_info info;
	if (symbol && dladdr(symbol, &info))
		printf("%s\n", strrchr(info.dli_fname, '/') + 1);
	else
		printf("none%s\n", dlerror() ? "" : ", with no error");
}

static int
run_step(const char *verb, const char *object)
{
	if (strcmp(verb, "open") == 0)
		return !(library = dlopen(object, RTLD_NOW | RTLD_LOCAL));
	if (strcmp(verb, "find") == 0) {
		print_origin(dlsym(library, object));
		return 0;
	}

	int (*function)(size_t) = dlsym(library, verb);
	if (function)
		printf("%d\n", function(strtoull(object, NULL, 10) << 20));
	return !function;
}

int
main(int count, char **arguments)
{
	for (int i = 1; i + 1 < count; i += 2) {
		if (run_step(arguments[i], arguments[i + 1]) != 0) {
			fprintf(stderr, "%s: %s\n", arguments[i], dlerror());
			return 1;
		}
	}
	return 0;
}
