/* The functions of base/replay_calls.h. */
#include "base/replay_calls.h"

#include "common/config.h"
#include "device/setup.h"
#include "routes/pooled.h"
#include "routes/tensors.h"

static struct device *
current_device(struct stream_ref *stream)
{
	struct device *device;
	return process_state == PROCESS_ACTIVE &&
			       device_of_thread(stream, &device) == CUDA_SUCCESS
		       ? device
		       : NULL;
}

static bool
add_segment(uint64_t *address, uint64_t size_bytes, bool is_last_try)
{
	struct pool_request request = {.size_bytes = size_bytes};
	struct device *device = current_device(&request.stream);
	if (!device)
		return false;

	request.arena = device->plain_arena;
	request.origin = holders_origin(ROUTE_MALLOC);
	bool is_paged =
		request.arena == ARENA_VMM && options_allow_paging(&settings);
	CUdeviceptr start;
	if (!tensors_prepare_segment(device, &request, is_paged, is_last_try) ||
	    pooled_alloc(device, &request, &start) != CUDA_SUCCESS)
		return false;
	pool_add_segment(device->pool, start, size_bytes);
	*address = start;
	return true;
}

static bool
add_tensor(uint64_t address, uint64_t size_bytes)
{
	struct device *device = current_device(&(struct stream_ref){0});
	struct pool_tensor tensor = {.address = address,
				     .size_bytes = size_bytes};
	return device && (tensors_add(device, &tensor) ||
			  tensors_back(device, &tensor, this_thread.caller));
}

static void
remove_tensor(uint64_t address)
{
	struct device *device = current_device(&(struct stream_ref){0});
	if (device)
		tensors_remove(device,
			       &(struct pool_tensor){.address = address});
}

const struct replay_calls *
vrampool_replay_calls(void)
{
	static const struct replay_calls calls = {add_segment, add_tensor,
						  remove_tensor};
	return &calls;
}
