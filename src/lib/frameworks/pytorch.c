/*
 * pytorch.c: what PyTorch's report hook does not give. The calls are those
 * behind torch.cuda's, as the public wrappers are Python code and would show up
 * in the job's profiles.
 */
#include <stdatomic.h>

#include "base/elf.h"
#include "device/device.h"
#include "frameworks/adapter.h"
#include "frameworks/overridden.h"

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

static uint64_t
attribute_of(CUmemoryPool pool, CUmemPool_attribute attribute)
{
	cuuint64_t bytes;
	return driver.mempool_attribute(pool, attribute, &bytes) == CUDA_SUCCESS
		       ? bytes
		       : STAT_UNKNOWN;
}

/* PyTorch's own statistics are these figures, read under its lock. */
static bool
read_default_pool(const struct device *device, struct pool_ordered_use *use)
{
	CUmemoryPool pool;
	if (device->pools_ordered) {
		pool_read_ordered_use(device->pool, use);
		return true;
	}
	if (driver.mempool_default(&pool, device->ordinal) != CUDA_SUCCESS)
		return false;
	*use = (struct pool_ordered_use){
		.used_bytes =
			attribute_of(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT),
		.peak_used_bytes =
			attribute_of(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH),
		.reserved_bytes = attribute_of(
			pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT),
		.peak_reserved_bytes =
			attribute_of(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)};
	return true;
}

/* The stream-ordered allocator reports no tensors, and has no such pools. */
static bool
read_pytorch(int device, struct reading *reading)
{
	struct object *torch = started_module();
	reading->allocator = "cudaMallocAsync";
	reading->is_uncached = true;
	struct pool_ordered_use use = {0};
	bool is_read =
		python_equals(
			python_call(torch, "._cuda_getAllocatorBackend", "()"),
			reading->allocator) &&
		read_default_pool(device_find(device), &use);
	if (is_read) {
		/* PyTorch 2.11 cannot be asked, and then this is empty. */
		char latest[256];
		python_to_text(python_call(torch,
					   "._accelerator_getAllocatorSettings",
					   "()"),
			       latest, sizeof(latest));
		overridden_check_pytorch(latest);
	}
	python_drop(torch);
	reading->now.live_bytes = use.used_bytes;
	reading->now.held_bytes = use.reserved_bytes;
	reading->peak_live_bytes = use.peak_used_bytes;
	reading->peak_held_bytes = use.peak_reserved_bytes;
	return is_read && reading->peak_held_bytes > 0;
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
