#include "driver/staging.h"

#include <string.h>

static void
release_context(const struct staging *staging)
{
	if (staging->retained_device >= 0)
		DRIVER_UNDO(driver.primary_release(staging->retained_device));
}

CUresult
staging_open(struct staging *staging, CUcontext context, int device,
	     uint64_t page_bytes)
{
	*staging = (struct staging){.retained_device = context ? -1 : device,
				    .page_bytes = page_bytes};
	CUresult result = context ? CUDA_SUCCESS
				  : driver.primary_retain(&context, device);
	if (result != CUDA_SUCCESS)
		return result;
	result = context_enter(&staging->guard, context);
	if (result != CUDA_SUCCESS) {
		release_context(staging);
		return result;
	}

	void *buffers;
	result = driver.host_alloc(&buffers, 2 * page_bytes, 0);
	staging->buffers = result == CUDA_SUCCESS ? buffers : NULL;
	for (int i = 0; i < 2 && result == CUDA_SUCCESS; i++) {
		CUstream stream;
		result = driver.stream_create(&stream, CU_STREAM_NON_BLOCKING);
		staging->streams[i] = result == CUDA_SUCCESS ? stream : NULL;
	}
	if (result != CUDA_SUCCESS)
		staging_close(staging);
	return result;
}

void
staging_close(struct staging *staging)
{
	for (int i = 0; i < 2; i++)
		if (staging->streams[i])
			DRIVER_UNDO(driver.stream_destroy(staging->streams[i]));
	if (staging->buffers)
		DRIVER_UNDO(driver.host_free(staging->buffers));
	context_leave(&staging->guard);
	release_context(staging);
}

static char *
buffer_of(const struct staging *staging, unsigned turn)
{
	return staging->buffers + turn % 2 * staging->page_bytes;
}

static CUresult
wait_for(const struct staging *staging, unsigned turn)
{
	return driver.stream_synchronize(staging->streams[turn % 2]);
}

static CUresult
begin_reading(const struct staging *staging, unsigned turn, uint64_t address)
{
	return driver.copy_to_host(buffer_of(staging, turn), address,
				   staging->page_bytes,
				   staging->streams[turn % 2]);
}

CUresult
staging_read(struct staging *staging, uint64_t start, uint64_t end,
	     bool (*take)(const void *bytes, void *argument), void *argument)
{
	CUresult result = begin_reading(staging, 0, start);
	for (unsigned turn = 0; result == CUDA_SUCCESS && start < end; turn++) {
		start += staging->page_bytes;
		if (start < end)
			result = begin_reading(staging, turn + 1, start);
		if (result == CUDA_SUCCESS)
			result = wait_for(staging, turn);
		if (result == CUDA_SUCCESS &&
		    !take(buffer_of(staging, turn), argument))
			break;
	}
	CUresult finished = staging_finish(staging);
	return result == CUDA_SUCCESS ? finished : result;
}

CUresult
staging_write(struct staging *staging, uint64_t address, const void *bytes)
{
	unsigned turn = staging->turn++;
	CUresult result = wait_for(staging, turn);
	if (result != CUDA_SUCCESS)
		return result;
	memcpy(buffer_of(staging, turn), bytes, staging->page_bytes);
	return driver.copy_to_device(address, buffer_of(staging, turn),
				     staging->page_bytes,
				     staging->streams[turn % 2]);
}

CUresult
staging_fill(struct staging *staging, uint64_t address, uint8_t value)
{
	return driver.fill_bytes(address, value, staging->page_bytes,
				 staging->streams[0]);
}

/* A failed wait is reported, and made again so that no copy stays queued. */
CUresult
staging_finish(struct staging *staging)
{
	CUresult first_failure = CUDA_SUCCESS;
	for (unsigned turn = 0; turn < 2; turn++) {
		CUresult result = wait_for(staging, turn);
		if (result != CUDA_SUCCESS)
			DRIVER_UNDO(wait_for(staging, turn));
		if (first_failure == CUDA_SUCCESS)
			first_failure = result;
	}
	return first_failure;
}
