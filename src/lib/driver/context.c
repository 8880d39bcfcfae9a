#include "driver/context.h"

_Thread_local struct place_memory place_known;
atomic_uint_fast64_t place_handle_deaths;
static atomic_uint_fast64_t last_thread_id;

CUresult
place_of_context(CUcontext context, struct place *place)
{
	if (!context)
		return CUDA_ERROR_INVALID_CONTEXT;
	uint64_t deaths = place_handle_deaths;
	if (place_known.context != context || place_known.deaths != deaths) {
		struct visit visit;
		CUresult result = visit_begin(&visit, context);
		if (result != CUDA_SUCCESS)
			return result;
		CUdevice device;
		result = driver.context_device(&device);
		visit_end(&visit);
		if (result != CUDA_SUCCESS)
			return result;
		place_known.stream = NULL;
		place_known.context = context;
		place_known.device = device;
		place_known.deaths = deaths;
	}
	*place = (struct place){.context = context,
				.device = place_known.device};
	return CUDA_SUCCESS;
}

CUresult
place_of_thread(struct place *place)
{
	CUcontext context;
	CUresult result = driver.context_current(&context);
	return result == CUDA_SUCCESS ? place_of_context(context, place)
				      : result;
}

CUresult
place_of_unknown_stream(CUstream stream, struct place *place)
{
	if (!stream)
		stream = CU_STREAM_LEGACY;
	CUcontext context;
	CUresult result =
		stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD
			? driver.context_current(&context)
			: driver.stream_context(stream, &context);
	if (result == CUDA_SUCCESS)
		result = place_of_context(context, place);
	if (result != CUDA_SUCCESS)
		return result;

	place->stream = stream;
	if (stream == CU_STREAM_PER_THREAD) {
		if (!place_known.thread_id)
			place_known.thread_id = ++last_thread_id;
		place->thread_id = place_known.thread_id;
	} else if (stream != CU_STREAM_LEGACY) {
		place_known.stream = stream;
	}
	return CUDA_SUCCESS;
}

void
place_forget_handles(void)
{
	place_handle_deaths++;
}

CUresult
visit_begin(struct visit *visit, CUcontext context)
{
	*visit = (struct visit){.mode = CU_STREAM_CAPTURE_MODE_RELAXED};
	CUcontext current = NULL;
	if (context && (driver.context_current(&current) != CUDA_SUCCESS ||
			current != context)) {
		CUresult result = driver.context_push(context);
		if (result != CUDA_SUCCESS)
			return result;
		visit->is_pushed = true;
	}
	visit->is_relaxed =
		driver.capture_exchange_mode(&visit->mode) == CUDA_SUCCESS;
	return CUDA_SUCCESS;
}

void
visit_end(struct visit *visit)
{
	CUcontext popped;
	/* The job's thread must get its state back, whatever fails once. */
	for (int i = 0; visit->is_relaxed && i < 3; i++)
		if (driver.capture_exchange_mode(&visit->mode) == CUDA_SUCCESS)
			break;
	for (int i = 0; visit->is_pushed && i < 3; i++)
		if (driver.context_pop(&popped) == CUDA_SUCCESS)
			break;
}

CUresult
context_card_free(CUcontext context, uint64_t *free_bytes)
{
	struct visit visit;
	CUresult result = visit_begin(&visit, context);
	if (result != CUDA_SUCCESS)
		return result;
	size_t card_free_bytes;
	size_t total_bytes;
	result = driver.mem_get_info(&card_free_bytes, &total_bytes);
	visit_end(&visit);
	if (result == CUDA_SUCCESS)
		*free_bytes = card_free_bytes;
	return result;
}

CUresult
context_wait(CUcontext context)
{
	struct visit visit;
	CUresult result = visit_begin(&visit, context);
	if (result != CUDA_SUCCESS)
		return result;
	result = driver.context_synchronize();
	visit_end(&visit);
	return result;
}
