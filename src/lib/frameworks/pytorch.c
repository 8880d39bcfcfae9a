/*
 * pytorch.c: what PyTorch's report hook does not give. The calls are those
 * behind torch.cuda's, as the public wrappers are Python code and would show up
 * in the job's profiles.
 */
#include <stdatomic.h>

#include "base/elf.h"
#include "frameworks/adapter.h"

static struct object *
started_module(void)
{
	struct object *cuda = python_module("torch.cuda");
	bool is_started = python_to_flag(python_get(cuda, "._initialized"));
	python_drop(cuda);
	return is_started ? python_module("torch._C") : NULL;
}

/* PyTorch numbers the pools that the job makes, starting at 1. */
bool
pytorch_has_user_pools(void)
{
	const _Atomic uint64_t *next =
		elf_symbol("libtorch_cuda.so", "_ZN2at4cuda7MemPool4uid_E");
	if (!next)
		next = elf_symbol("libc10_cuda.so",
				  "_ZN3c104cuda7MemPool4uid_E");
	return next && *next > 1;
}

/* The stream-ordered allocator reports no tensors, and has no such pools. */
static bool
read_pytorch(int device, struct reading *reading)
{
	struct object *torch = started_module();
	reading->allocator = "cudaMallocAsync";
	reading->is_uncached = true;
	struct object *statistics =
		python_equals(
			python_call(torch, "._cuda_getAllocatorBackend", "()"),
			reading->allocator)
			? python_call(torch, "._cuda_memoryStats", "(i)",
				      device)
			: NULL;
#define STAT(path) python_to_number(python_get(statistics, path))
	reading->now.live_bytes = STAT("/allocated_bytes/all/current");
	reading->now.held_bytes = STAT("/reserved_bytes/all/current");
	reading->peak_live_bytes = STAT("/allocated_bytes/all/peak");
	reading->peak_held_bytes = STAT("/reserved_bytes/all/peak");
#undef STAT
	python_drop(statistics);
	python_drop(torch);
	return statistics && reading->peak_held_bytes > 0;
}

static void
empty_cache(void)
{
	struct object *torch = started_module();
	python_drop(python_call(torch, "._cuda_emptyCache", "()"));
	python_drop(torch);
}

const struct adapter pytorch_adapter = {
	.keeps_gil = true,
	.read = read_pytorch,
	.empty_cache = empty_cache,
};
