#include "routes/malloc.h"

#include "base/units.h"
#include "device/overhead.h"
#include "device/unpooled.h"
#include "driver/capture.h"
#include "log/trace.h"
#include "process/lifecycle.h"
#include "reclaim/retry.h"
#include "routes/cudnn_probe.h"
#include "routes/mempool.h"
#include "stats/holders.h"

/* The driver's usual alignment of a row; the real one corrects it. */
#define PITCH_GUESS_BYTES 512

static atomic_uint plain_call_count;

bool
request_is_under_way(void)
{
	return plain_call_count > 0;
}

struct pooled_attempt {
	struct attempt attempt;
	struct pool_request *request;
	struct pool_block *block;
};

static CUresult
run_pooled(struct attempt *attempt)
{
	struct pooled_attempt *pooled = (struct pooled_attempt *)attempt;
	pooled->request->is_retry = attempt->is_retry;
	pooled->request->is_last_try = attempt->is_last_try;
	return pool_alloc(attempt->device->pool, pooled->request,
			  pooled->block);
}

static CUresult
go_on_pooled(struct device *device, struct pool_request *request,
	     struct pool_block *block, CUresult first_result)
{
	struct pooled_attempt pooled = {
		{run_pooled, device, request->stream, request->size_bytes,
		 .uses_pages = request->arena == ARENA_VMM},
		request,
		block,
	};
	return ladder_go_on(&pooled.attempt, first_result);
}

static inline CUresult
alloc_pooled(struct device *device, struct pool_request *request,
	     CUdeviceptr *address)
{
	if (!device->is_used)
		ladder_note_first_use(device);
	struct pool_block block;
	CUresult result = pool_alloc(device->pool, request, &block);
	if (ladder_must_go_on(device, result))
		result = go_on_pooled(device, request, &block, result);
	if (result != CUDA_SUCCESS)
		return result;
	if (trace_is_on)
		trace_event(true, device->ordinal, block.serial,
			    request->size_bytes, &request->stream);
	*address = block.address;
	return CUDA_SUCCESS;
}

static CUresult
run_plain(struct outside_call *call)
{
	CUdeviceptr address = 0;
	CUresult result = driver.mem_alloc(&address, call->size_bytes);
	call->key = address;
	return result;
}

static CUresult
alloc_plain(CUdeviceptr *address, size_t size_bytes)
{
	if (!address || size_bytes == 0)
		return driver.mem_alloc(address, size_bytes);
	struct pool_request request = {.size_bytes = size_bytes};
	struct device *device;
	CUresult result = device_of_thread(&request.stream, &device);
	if (result != CUDA_SUCCESS)
		return result;

	/* What a capture forbids goes to the driver, for its own verdict. */
	if (device->pools_plain && !capture_forbids_allocation()) {
		request.arena = device->plain_arena;
		request.origin = holders_origin(ROUTE_MALLOC);
		result = alloc_pooled(device, &request, address);
		if (result != POOL_NOT_MINE)
			return result;
	}

	struct outside_call call = {.run = run_plain, .size_bytes = size_bytes};
	result = outside_alloc(device, &request.stream, &call);
	if (result == CUDA_SUCCESS)
		*address = call.key;
	return result;
}

CUresult
request_alloc(CUdeviceptr *address, size_t size_bytes)
{
	plain_call_count++;
	CUresult result = alloc_plain(address, size_bytes);
	plain_call_count--;
	return result;
}

struct pitched_call {
	struct outside_call call;
	size_t *pitch_bytes;
	size_t width_bytes;
	size_t height;
	unsigned element_bytes;
};

static CUresult
run_pitched(struct outside_call *call)
{
	struct pitched_call *pitched = (struct pitched_call *)call;
	CUdeviceptr address = 0;
	CUresult result = driver.mem_alloc_pitch(
		&address, pitched->pitch_bytes, pitched->width_bytes,
		pitched->height, pitched->element_bytes);
	call->key = address;
	if (result == CUDA_SUCCESS)
		call->size_bytes = *pitched->pitch_bytes * pitched->height;
	return result;
}

CUresult
request_alloc_pitch(CUdeviceptr *address, size_t *pitch_bytes,
		    size_t width_bytes, size_t height, unsigned element_bytes)
{
	struct pitched_call pitched = {{.run = run_pitched,
					.route = ROUTE_PITCHED,
					.undo = driver.mem_free},
				       pitch_bytes,
				       width_bytes,
				       height,
				       element_bytes};
	if (!address || !pitch_bytes ||
	    __builtin_mul_overflow(round_up(width_bytes, PITCH_GUESS_BYTES),
				   height, &pitched.call.size_bytes) ||
	    pitched.call.size_bytes == 0)
		return driver.mem_alloc_pitch(address, pitch_bytes, width_bytes,
					      height, element_bytes);

	struct stream_ref place;
	struct device *device;
	CUresult result = device_of_thread(&place, &device);
	if (result == CUDA_SUCCESS)
		result = outside_alloc(device, &place, &pitched.call);
	if (result == CUDA_SUCCESS)
		*address = pitched.call.key;
	return result;
}

struct managed_call {
	struct outside_call call;
	unsigned flags;
};

static CUresult
run_managed(struct outside_call *call)
{
	CUdeviceptr address = 0;
	CUresult result =
		driver.mem_alloc_managed(&address, call->size_bytes,
					 ((struct managed_call *)call)->flags);
	call->key = address;
	return result;
}

CUresult
request_alloc_managed(CUdeviceptr *address, size_t size_bytes, unsigned flags)
{
	if (!address || size_bytes == 0)
		return driver.mem_alloc_managed(address, size_bytes, flags);
	struct managed_call managed = {{.run = run_managed,
					.kind = UNPOOLED_MANAGED,
					.route = ROUTE_MANAGED,
					.size_bytes = size_bytes},
				       flags};
	struct stream_ref place;
	struct device *device;
	CUresult result = device_of_thread(&place, &device);
	if (result == CUDA_SUCCESS)
		result = outside_alloc(device, &place, &managed.call);
	if (result == CUDA_SUCCESS)
		*address = managed.call.key;
	return result;
}

CUresult
request_alloc_ordered(CUdeviceptr *address, size_t size_bytes,
		      CUmemoryPool pool, CUstream stream)
{
	struct pool_request request = {.size_bytes = size_bytes,
				       .arena = ARENA_VMM};
	struct stream_ref *place = &request.stream;
	struct mempool *mempool = NULL;
	if (address && size_bytes > 0) {
		CUresult result = stream_ref_of_stream(stream, place);
		if (result == CUDA_SUCCESS)
			result = mempool_get(pool, place->device, &mempool);
		if (result != CUDA_SUCCESS)
			return result;
	}
	if (!mempool || !mempool->device)
		return pool ? driver.mem_alloc_from_pool(address, size_bytes,
							 pool, stream)
			    : driver.mem_alloc_async(address, size_bytes,
						     stream);

	CUresult answer;
	if (probe_expected_bytes && mempool->is_served &&
	    probe_answer(address, size_bytes, &answer))
		return answer;
	if (!mempool->is_served || capture_includes(place->handle))
		return mempool_alloc(mempool, place, address, size_bytes);
	request.origin = holders_origin(ROUTE_ORDERED);
	return alloc_pooled(mempool->device, &request, address);
}

static inline CUresult
free_from(struct device *device, CUdeviceptr address,
	  const struct stream_ref *order)
{
	struct pool_block block;
	CUresult result = pool_free(device->pool, address, order, &block);
	if (result == CUDA_SUCCESS && trace_is_on)
		trace_event(false, device->ordinal, block.serial,
			    block.size_bytes, order);
	return result;
}

static CUresult
free_from_others(const struct device *tried, CUdeviceptr address,
		 const struct stream_ref *order)
{
	CUresult result = POOL_NOT_MINE;
	for (struct device *device = device_first();
	     device && result == POOL_NOT_MINE; device = device->next)
		if (device != tried)
			result = free_from(device, address, order);
	return result;
}

static inline CUresult
free_pooled(CUdeviceptr address, const struct stream_ref *order)
{
	struct device *recent = device_recent;
	CUresult result =
		recent ? free_from(recent, address, order) : POOL_NOT_MINE;
	return result == POOL_NOT_MINE
		       ? free_from_others(recent, address, order)
		       : result;
}

static CUresult
free_outside(CUdeviceptr address, const struct stream_ref *order)
{
	struct unpooled_block *record = unpooled_take(UNPOOLED_BLOCK, address);
	CUresult result = order ? driver.mem_free_async(address, order->handle)
				: driver.mem_free(address);
	unpooled_finish_free(record, result, order);
	return result;
}

CUresult
request_free(CUdeviceptr address)
{
	plain_call_count++;
	CUresult result = free_pooled(address, NULL);
	if (result == POOL_NOT_MINE)
		result = free_outside(address, NULL);
	plain_call_count--;
	return result;
}

CUresult
request_free_ordered(CUdeviceptr address, CUstream stream)
{
	if (!address)
		return driver.mem_free_async(address, stream);
	if (address == probe_block)
		return probe_free();
	struct stream_ref place;
	CUresult result = stream_ref_of_stream(stream, &place);
	if (result != CUDA_SUCCESS)
		return result;
	/* A graph can only free what a graph has allocated. */
	if (capture_includes(place.handle))
		return device_owning(address) ? CUDA_ERROR_INVALID_VALUE
					      : free_outside(address, &place);
	result = free_pooled(address, &place);
	return result == POOL_NOT_MINE ? free_outside(address, &place) : result;
}

CUresult
request_memory_info(size_t *free_bytes, size_t *total_bytes)
{
	CUresult result = driver.mem_get_info(free_bytes, total_bytes);
	struct stream_ref place;
	struct device *device;
	if (result == CUDA_SUCCESS)
		result = device_of_thread(&place, &device);
	if (result != CUDA_SUCCESS)
		return result;

	if (!device->is_used)
		overhead_measure_first(device);
	mempool_refresh(device);
	device_adjust_memory_info(device, free_bytes, total_bytes);
	if (free_bytes)
		probe_note_free_memory(*free_bytes);
	return CUDA_SUCCESS;
}

CUresult
request_total_memory(size_t *total_bytes, CUdevice ordinal)
{
	CUresult result = driver.device_total(total_bytes, ordinal);
	if (result == CUDA_SUCCESS)
		*total_bytes =
			options_cap_bytes(&settings, ordinal, *total_bytes);
	return result;
}

struct blind_attempt {
	struct attempt attempt;
	CUresult (*call)(void *argument);
	void *argument;
};

static CUresult
run_blind(struct attempt *attempt)
{
	struct blind_attempt *blind = (struct blind_attempt *)attempt;
	return blind->call(blind->argument);
}

CUresult
request_with_room(int ordinal, CUresult (*call)(void *argument), void *argument)
{
	struct blind_attempt blind = {{.run = run_blind}, call, argument};
	struct stream_ref *place = &blind.attempt.place;
	if (ordinal < 0 && stream_ref_of_thread(place) == CUDA_SUCCESS)
		ordinal = place->device;
	blind.attempt.device = device_find(ordinal);
	return blind.attempt.device ? ladder_climb(&blind.attempt)
				    : call(argument);
}
