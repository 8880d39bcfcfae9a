/* The calls that bind memory to a multicast object or a logical endpoint. */
#include <stdlib.h>

#include "base/list.h"
#include "routes/bindings.h"
#include "routes/handles.h"
#include "routes/room.h"
#include "routes/routes.h"
#include "sleep/unspill.h"

/* One call that binds. Its holds last until finish(). */
struct bind {
	struct target_name target;
	struct hold *object; /* The multicast object's, or NULL. */
	uint64_t offset;
	uint64_t size_bytes;
	struct hold *memory; /* Of a handle or a pooled block, or NULL. */
	uint64_t address;    /* If it is the job's own mappings, or 0. */
};

struct pinned_block {
	struct hold hold;
	struct pool *pool;
	struct pool_pin *pin;
};

static void
unpin(struct hold *hold, const struct stream_ref *stream)
{
	(void)stream;
	struct pinned_block *pinned =
		CONTAINER_OF(hold, struct pinned_block, hold);
	pool_unpin(pinned->pool, pinned->pin);
	free(pinned);
}

/* The driver binds stream-ordered memory, but not that of cudaMalloc. */
static CUresult
hold_address(struct bind *bind, uint64_t address)
{
	struct device *device;
	struct pool_block block;
	CUresult result = device_find_block(address, &device, &block);
	if (result == POOL_NOT_MINE) {
		bind->address = address;
		return CUDA_SUCCESS;
	}
	if (result != CUDA_SUCCESS || !block.is_ordered ||
	    bind->size_bytes > block.address + block.size_bytes - address)
		return CUDA_ERROR_INVALID_VALUE;

	struct pinned_block *pinned = malloc(sizeof(*pinned));
	if (!pinned)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*pinned = (struct pinned_block){{1, device->ordinal, unpin},
					.pool = device->pool};
	result = pool_pin(device->pool, block.address, block.serial,
			  &pinned->pin);
	if (result != CUDA_SUCCESS) {
		free(pinned);
		return result;
	}
	bind->memory = &pinned->hold;
	return unspill_for_export(device, block.address);
}

static struct bind
to_multicast(CUmemGenericAllocationHandle multicast, uint64_t offset,
	     uint64_t size_bytes)
{
	struct hold *object = handle_hold(multicast);
	return (struct bind){{TARGET_MULTICAST, (uintptr_t)object},
			     object,
			     offset,
			     .size_bytes = size_bytes};
}

static struct bind
to_endpoint(cuuint32_t endpoint, uint64_t offset, uint64_t size_bytes)
{
	return (struct bind){{TARGET_ENDPOINT, endpoint},
			     .offset = offset,
			     .size_bytes = size_bytes};
}

static void
record(const struct bind *bind, struct hold *memory, uint64_t skipped_bytes,
       uint64_t size_bytes)
{
	if (!memory || memory->device < 0 ||
	    (bind->target.kind == TARGET_MULTICAST && !bind->object))
		return;
	bindings_open(bind->target, NULL, false);
	bindings_set(bind->target,
		     region_of_range((uint64_t)memory->device,
				     bind->offset + skipped_bytes, size_bytes),
		     memory, NULL);
}

static void
record_mappings(const struct bind *bind)
{
	uint64_t limit = bind->address + bind->size_bytes;
	struct hold *memory;
	for (uint64_t at = bind->address, end;
	     at < limit && (memory = handle_hold_at(at, &end)); at = end) {
		record(bind, memory, at - bind->address,
		       min_u64(end, limit) - at);
		hold_drop(memory, NULL);
	}
}

static CUresult
finish(const struct bind *bind, CUresult result)
{
	if (result == CUDA_SUCCESS && bind->address)
		record_mappings(bind);
	else if (result == CUDA_SUCCESS)
		record(bind, bind->memory, 0, bind->size_bytes);
	hold_drop(bind->memory, NULL);
	hold_drop(bind->object, NULL);
	return result;
}

#define BIND_HANDLE(target, handle, call)                                      \
	({                                                                     \
		struct bind bind = target;                                     \
		bind.memory = handle_hold(handle);                             \
		finish(&bind, WITH_ROOM(ROOM_ANYWHERE, call));                 \
	})

#define BIND_ADDRESS(target, address, call)                                    \
	({                                                                     \
		struct bind bind = target;                                     \
		CUresult held = hold_address(&bind, address);                  \
		finish(&bind, held == CUDA_SUCCESS                             \
				      ? WITH_ROOM(ROOM_ANYWHERE, call)         \
				      : held);                                 \
	})

CUresult
route_multicast_bind_v1(CUmemGenericAllocationHandle multicast, size_t offset,
			CUmemGenericAllocationHandle memory,
			size_t memory_offset, size_t size_bytes,
			unsigned long long flags)
{
	return BIND_HANDLE(to_multicast(multicast, offset, size_bytes), memory,
			   driver.multicast_bind_v1(multicast, offset, memory,
						    memory_offset, size_bytes,
						    flags));
}

CUresult
route_multicast_bind(CUmemGenericAllocationHandle multicast, CUdevice ordinal,
		     size_t offset, CUmemGenericAllocationHandle memory,
		     size_t memory_offset, size_t size_bytes,
		     unsigned long long flags)
{
	return BIND_HANDLE(to_multicast(multicast, offset, size_bytes), memory,
			   driver.multicast_bind(multicast, ordinal, offset,
						 memory, memory_offset,
						 size_bytes, flags));
}

CUresult
route_multicast_bind_address_v1(CUmemGenericAllocationHandle multicast,
				size_t offset, CUdeviceptr address,
				size_t size_bytes, unsigned long long flags)
{
	return BIND_ADDRESS(
		to_multicast(multicast, offset, size_bytes), address,
		driver.multicast_bind_address_v1(multicast, offset, address,
						 size_bytes, flags));
}

CUresult
route_multicast_bind_address(CUmemGenericAllocationHandle multicast,
			     CUdevice ordinal, size_t offset,
			     CUdeviceptr address, size_t size_bytes,
			     unsigned long long flags)
{
	return BIND_ADDRESS(
		to_multicast(multicast, offset, size_bytes), address,
		driver.multicast_bind_address(multicast, ordinal, offset,
					      address, size_bytes, flags));
}

CUresult
route_endpoint_bind(cuuint32_t endpoint, CUdevice ordinal, cuuint64_t offset,
		    CUmemGenericAllocationHandle memory,
		    cuuint64_t memory_offset, cuuint64_t size_bytes,
		    unsigned long long flags)
{
	return BIND_HANDLE(to_endpoint(endpoint, offset, size_bytes), memory,
			   driver.endpoint_bind(endpoint, ordinal, offset,
						memory, memory_offset,
						size_bytes, flags));
}

CUresult
route_endpoint_bind_address(cuuint32_t endpoint, CUdevice ordinal,
			    cuuint64_t offset, void *address,
			    cuuint64_t size_bytes, unsigned long long flags)
{
	return BIND_ADDRESS(
		to_endpoint(endpoint, offset, size_bytes), (uintptr_t)address,
		driver.endpoint_bind_address(endpoint, ordinal, offset, address,
					     size_bytes, flags));
}

static CUresult
finish_unbind(struct bind bind, CUdevice ordinal, CUresult result)
{
	if (result == CUDA_SUCCESS)
		bindings_set(bind.target,
			     region_of_range((uint64_t)ordinal, bind.offset,
					     bind.size_bytes),
			     NULL, NULL);
	hold_drop(bind.object, NULL);
	return result;
}

CUresult
route_multicast_unbind(CUmemGenericAllocationHandle multicast, CUdevice ordinal,
		       size_t offset, size_t size_bytes)
{
	struct bind bind = to_multicast(multicast, offset, size_bytes);
	return finish_unbind(bind, ordinal,
			     driver.multicast_unbind(multicast, ordinal, offset,
						     size_bytes));
}

CUresult
route_endpoint_unbind(cuuint32_t endpoint, CUdevice ordinal, cuuint64_t offset,
		      cuuint64_t size_bytes)
{
	return finish_unbind(
		to_endpoint(endpoint, offset, size_bytes), ordinal,
		driver.endpoint_unbind(endpoint, ordinal, offset, size_bytes));
}

CUresult
route_endpoint_destroy(cuuint32_t endpoint)
{
	struct target *target =
		bindings_take((struct target_name){TARGET_ENDPOINT, endpoint});
	CUresult result = driver.endpoint_destroy(endpoint);
	bindings_finish(target, result == CUDA_SUCCESS);
	return result;
}
