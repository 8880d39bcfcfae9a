/* cupy.c: CuPy's default memory pool, which answers for the current device. */
#include "frameworks/adapter.h"

static struct object *
call_pool(const char *method)
{
	struct object *cupy = python_module("cupy");
	struct object *pool =
		python_call(cupy, ".get_default_memory_pool", "()");
	struct object *result = python_call(pool, method, "()");
	python_drop(pool);
	python_drop(cupy);
	return result;
}

static bool
read_cupy(int device, struct reading *reading)
{
	(void)device;
	reading->allocator = "pool";
	reading->now.held_bytes = python_to_number(call_pool(".total_bytes"));
	reading->now.live_bytes = python_to_number(call_pool(".used_bytes"));
	reading->traffic = reading->now.live_bytes;
	return reading->now.held_bytes != STAT_UNKNOWN &&
	       reading->now.live_bytes != STAT_UNKNOWN;
}

static void
empty_cache(void)
{
	python_drop(call_pool(".free_all_blocks"));
}

const struct adapter cupy_adapter = {
	.read = read_cupy,
	.empty_cache = empty_cache,
};
