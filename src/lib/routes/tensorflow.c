#include "routes/tensorflow.h"

#include <pthread.h>

#include "common/config.h"
#include "frameworks/tensorflow_allocator.h"
#include "routes/tensors.h"

/* NULL for an arena that is not paged, such as one of managed memory. */
static struct device *
device_of(const void *address)
{
	DEVICE_FOR_EACH (device)
		if (address && process_state == PROCESS_ACTIVE &&
		    pool_has_segment_at(device->pool, FRAMEWORK_TENSORFLOW,
					(uintptr_t)address))
			return device;
	return NULL;
}

static void
deallocate(void *self, void *address)
{
	/* Another thread may get the address as soon as the arena has it. */
	struct device *device = device_of(address);
	if (device)
		tensors_remove(device, &(struct pool_tensor){
					       FRAMEWORK_TENSORFLOW,
					       .address = (uintptr_t)address});
	tensorflow_real.deallocate(self, address);
}

/* One of the arena's two functions may call the other. */
static void *
finish_allocation(void *self, void *address)
{
	struct device *device =
		--this_thread.arena_depth == 0 ? device_of(address) : NULL;
	if (!device)
		return address;
	struct pool_tensor tensor = {
		FRAMEWORK_TENSORFLOW, (uintptr_t)address,
		.size_bytes = tensorflow_real.allocated_bytes(self, address)};
	if (tensors_add(device, &tensor) ||
	    tensors_back(device, &tensor, (void *)tensorflow_real.allocate))
		return address;
	deallocate(self, address);
	return NULL;
}

static void *
allocate(void *self, size_t alignment, size_t size_bytes)
{
	this_thread.arena_depth++;
	return finish_allocation(
		self, tensorflow_real.allocate(self, alignment, size_bytes));
}

static void *
allocate_with(void *self, size_t alignment, size_t size_bytes,
	      const void *attributes)
{
	this_thread.arena_depth++;
	return finish_allocation(
		self, tensorflow_real.allocate_with(self, alignment, size_bytes,
						    attributes));
}

static void
wrap(void)
{
	const char *obstacle =
		tensorflow_wrap_allocators(&(struct tensorflow_functions){
			allocate, allocate_with, deallocate, NULL});
	if (obstacle)
		message(LEVEL_WARN,
			"TensorFlow's arena is not paged, because %s; with POOL_FRAMEWORK=takeover it would give memory back",
			obstacle);
}

void
tensorflow_start_paging(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (settings.growth_mode == GROWTH_ELASTIC &&
	    options_allow_paging(&settings) && tensorflow_is_loaded())
		pthread_once(&once, wrap);
}

void
tensorflow_prepare_region(struct pool_request *request)
{
	if (request->arena != ARENA_VMM || request->size_bytes < MIB)
		return;
	request->origin.cache = CACHE_PAGED;
	request->may_evict = true;
}

/* The arena's lock is held, so no other thread has had part of it yet. */
void
tensorflow_note_region(struct device *device, uint64_t address,
		       uint64_t size_bytes)
{
	pool_add_segment(device->pool, FRAMEWORK_TENSORFLOW, address,
			 size_bytes);
}
