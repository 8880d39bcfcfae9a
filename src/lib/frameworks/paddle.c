/* paddle.c: Paddle's allocator, through paddle.device.cuda. */
#include "frameworks/adapter.h"

static bool
read_paddle(int device, struct reading *reading)
{
	struct object *cuda =
		adapter_may_lock() ? python_module("paddle.device.cuda") : NULL;
#define STAT(method) python_to_number(python_call(cuda, method, "(i)", device))
	reading->now.live_bytes = STAT(".memory_allocated");
	reading->now.held_bytes = STAT(".memory_reserved");
	reading->peak_live_bytes = STAT(".max_memory_allocated");
	reading->peak_held_bytes = STAT(".max_memory_reserved");
#undef STAT
	python_drop(cuda);
	reading->allocator = "native";
	reading->traffic = reading->now.live_bytes;
	return reading->now.held_bytes != STAT_UNKNOWN &&
	       reading->now.live_bytes != STAT_UNKNOWN;
}

static void
empty_cache(void)
{
	struct object *cuda = python_module("paddle.device.cuda");
	python_drop(python_call(cuda, ".empty_cache", "()"));
	python_drop(cuda);
}

const struct adapter paddle_adapter = {
	.read = read_paddle,
	.empty_cache = empty_cache,
};
