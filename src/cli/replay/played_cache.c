#include "cli/replay/played_cache.h"

#include <dlfcn.h>

#include "base/replay_calls.h"

static bool
add_segment(void *context, uint64_t *address, uint64_t size_bytes,
	    bool is_last_try)
{
	const struct played_source *played = context;
	if (played->calls)
		return played->calls->add_segment(address, size_bytes,
						  is_last_try);

	void *start = NULL;
	cudaError_t error = played->cuda->cudaMalloc(&start, size_bytes);
	*address = (uintptr_t)start;
	return error == cudaSuccess;
}

static void
remove_segment(void *context, uint64_t address, uint64_t size_bytes)
{
	const struct played_source *played = context;
	(void)size_bytes;
	played->cuda->cudaFree((void *)(uintptr_t)address);
}

static bool
add_tensor(void *context, uint64_t address, uint64_t size_bytes)
{
	const struct played_source *played = context;
	return !played->calls || played->calls->add_tensor(address, size_bytes);
}

static void
remove_tensor(void *context, uint64_t address)
{
	const struct played_source *played = context;
	if (played->calls)
		played->calls->remove_tensor(address);
}

struct torch_source
played_cache_source(struct played_source *played, const struct cudart *cuda,
		    bool is_followed)
{
	__typeof__(vrampool_replay_calls) *get_calls =
		(__typeof__(get_calls))dlsym(RTLD_DEFAULT,
					     "vrampool_replay_calls");

	*played = (struct played_source){
		cuda, is_followed && get_calls ? get_calls() : NULL};
	return (struct torch_source){played, add_segment, remove_segment,
				     add_tensor, remove_tensor};
}
