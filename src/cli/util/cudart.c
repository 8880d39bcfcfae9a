#include "cli/util/cudart.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/cudart_folders.h"
#include "cli/util/cli.h"

static bool
bind_functions(struct cudart *cudart, void *library)
{
#define CUDART_BIND(name)                                                      \
	cudart->name = (__typeof__(cudart->name))dlsym(library, #name);        \
	if (!cudart->name)                                                     \
		return false;
	CUDART_FUNCTIONS(CUDART_BIND)
#undef CUDART_BIND
	return true;
}

/* Leaves `reason` alone if there is no such library. */
static bool
try_runtime(struct cudart *cudart, const char *path, char *reason,
	    size_t reason_size)
{
	/* Never closed: a runtime that has started cannot be unloaded safely.
	 */
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		return false;
	if (!bind_functions(cudart, library)) {
		snprintf(reason, reason_size,
			 "%s is not a CUDA 12 or 13 runtime", path);
		return false;
	}

	cudaError_t error = cudart->cudaGetDeviceCount(&cudart->device_count);
	if (error != cudaSuccess)
		snprintf(reason, reason_size, "%s finds no usable GPU (%s)",
			 path, cudart->cudaGetErrorName(error));
	return error == cudaSuccess;
}

static bool
search(struct cudart *cudart, char *reason, size_t reason_size)
{
	/* An empty folder leaves the search to the loader. */
	const char *toolkit = getenv("CUDA_HOME");
	char *home =
		cli_format("%s/lib64/", toolkit ? toolkit : "/usr/local/cuda");
	const char *folders[] = {"", home, BUILD_CUDART_FOLDERS};
	bool found = false;

	for (size_t i = 0; !found && i < sizeof(folders) / sizeof(*folders);
	     i++) {
		/* An older driver refuses the newer runtime. */
		for (int major = 13; !found && major >= 12; major--) {
			char *path = cli_format("%slibcudart.so.%d", folders[i],
						major);
			found = try_runtime(cudart, path, reason, reason_size);
			free(path);
		}
	}
	free(home);
	return found;
}

bool
cudart_open(struct cudart *cudart, const char *path, char *reason,
	    size_t reason_size)
{
	if (path) {
		snprintf(reason, reason_size, "cannot load %s", path);
		return try_runtime(cudart, path, reason, reason_size);
	}
	snprintf(
		reason, reason_size,
		"neither libcudart.so.13 nor libcudart.so.12 was found; name one with --cudart");
	return search(cudart, reason, reason_size);
}
