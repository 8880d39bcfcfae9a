#include "cli/replay/played_cache.h"

#include <dlfcn.h>

#include "base/replay_calls.h"

/* The library's, which a process has once or not at all. */
static const struct replay_calls *calls;

static bool
add_plain_segment(void *context, uint64_t *address, uint64_t size_bytes,
		  bool is_last_try)
{
	const struct cudart *cuda = context;
	void *start = NULL;
	(void)is_last_try;
	cudaError_t error = cuda->cudaMalloc(&start, size_bytes);
	*address = (uintptr_t)start;
	return error == cudaSuccess;
}

static void
remove_segment(void *context, uint64_t address, uint64_t size_bytes)
{
	const struct cudart *cuda = context;
	(void)size_bytes;
	cuda->cudaFree((void *)(uintptr_t)address);
}

static bool
add_followed_segment(void *context, uint64_t *address, uint64_t size_bytes,
		     bool is_last_try)
{
	(void)context;
	return calls->add_segment(address, size_bytes, is_last_try);
}

struct torch_cache
played_cache(struct cudart *cuda, const struct trace_allocator *settings,
	     bool is_followed)
{
	__typeof__(vrampool_replay_calls) *get_calls =
		(__typeof__(get_calls))dlsym(RTLD_DEFAULT,
					     "vrampool_replay_calls");
	struct torch_source plain = {cuda, add_plain_segment,
				     .remove_segment = remove_segment};
	struct torch_cache cache = {plain, plain, .settings = settings};

	if (is_followed && get_calls) {
		calls = get_calls();
		cache.source = (struct torch_source){
			cuda, add_followed_segment, remove_segment,
			calls->add_tensor, calls->remove_tensor};
	}
	return cache;
}
