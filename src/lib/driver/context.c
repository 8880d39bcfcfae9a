#include "driver/context.h"

#include "base/lock.h"
#include "driver/green.h"

_Thread_local struct stream_ref_cache stream_ref_cache;
atomic_uint_fast64_t stream_ref_generation;
static atomic_uint_fast64_t last_thread_id;

CUresult
stream_ref_of_context(CUcontext context, struct stream_ref *ref)
{
	if (!context)
		return CUDA_ERROR_INVALID_CONTEXT;
	uint64_t generation = stream_ref_generation;
	if (stream_ref_cache.named != context ||
	    stream_ref_cache.generation != generation) {
		CUdevice device;
		CUresult result =
			CONTEXT_CALL(context, driver.context_device(&device));
		if (result != CUDA_SUCCESS)
			return result;
		stream_ref_cache.handle = NULL;
		stream_ref_cache.named = context;
		stream_ref_cache.context = green_owner(context);
		stream_ref_cache.device = device;
		stream_ref_cache.generation = generation;
	}
	*ref = (struct stream_ref){.context = stream_ref_cache.context,
				   .device = stream_ref_cache.device};
	return CUDA_SUCCESS;
}

CUresult
stream_ref_of_thread(struct stream_ref *ref)
{
	CUcontext context;
	CUresult result = driver.context_current(&context);
	return result == CUDA_SUCCESS ? stream_ref_of_context(context, ref)
				      : result;
}

/* Under CUDA 12, the older query refuses a green context's stream. */
static CUresult
context_of_stream(CUstream stream, CUcontext *context)
{
	struct CUgreenCtx_st *green;
	CUresult result = driver.stream_context(stream, context);
	return result == CUDA_ERROR_NOT_SUPPORTED
		       ? driver.stream_contexts(stream, context, &green)
		       : result;
}

CUresult
stream_ref_of_unknown_stream(CUstream stream, struct stream_ref *ref)
{
	if (!stream)
		stream = CU_STREAM_LEGACY;
	CUcontext context;
	bool is_default =
		stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
	CUresult result = is_default ? driver.context_current(&context)
				     : context_of_stream(stream, &context);
	if (result == CUDA_SUCCESS)
		result = stream_ref_of_context(context, ref);
	if (result != CUDA_SUCCESS)
		return result;

	ref->handle = stream;
	if (stream == CU_STREAM_PER_THREAD) {
		if (!stream_ref_cache.thread_id)
			stream_ref_cache.thread_id = ++last_thread_id;
		ref->thread_id = stream_ref_cache.thread_id;
	}
	if (is_default)
		ref->context = context;
	else
		stream_ref_cache.handle = stream;
	return CUDA_SUCCESS;
}

void
stream_ref_invalidate(void)
{
	stream_ref_generation++;
}

CUresult
context_enter(struct context_guard *guard, CUcontext context)
{
	*guard = (struct context_guard){.mode = CU_STREAM_CAPTURE_MODE_RELAXED};
	CUcontext current = NULL;
	if (context && (driver.context_current(&current) != CUDA_SUCCESS ||
			current != context)) {
		CUresult result = driver.context_push(context);
		if (result != CUDA_SUCCESS)
			return result;
		guard->is_pushed = true;
	}
	guard->is_relaxed =
		driver.capture_exchange_mode(&guard->mode) == CUDA_SUCCESS;
	return CUDA_SUCCESS;
}

void
context_leave(struct context_guard *guard)
{
	CUcontext popped;
	if (guard->is_relaxed)
		DRIVER_UNDO(driver.capture_exchange_mode(&guard->mode));
	if (guard->is_pushed)
		DRIVER_UNDO(driver.context_pop(&popped));
}

CUresult
context_card_free(CUcontext context, uint64_t *free_bytes)
{
	size_t card_free_bytes;
	size_t total_bytes;
	CUresult result = CONTEXT_CALL(
		context, driver.mem_get_info(&card_free_bytes, &total_bytes));
	if (result == CUDA_SUCCESS)
		*free_bytes = card_free_bytes;
	return result;
}

CUresult
context_wait(CUcontext context)
{
	assert(!lock_holds_from(LOCK_TABLE));
	return CONTEXT_CALL(context, driver.context_synchronize());
}
