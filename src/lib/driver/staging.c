#include "driver/staging.h"

#include <stdlib.h>
#include <string.h>

static void
release_context(const struct staging *staging)
{
	if (staging->retained_device >= 0)
		DRIVER_UNDO(driver.primary_release(staging->retained_device));
}

/* A host that pins no more only makes the copies slower. */
static CUresult
get_buffers(struct staging *staging)
{
	void *buffers;
	size_t size_bytes = 2 * STAGING_PIECE_BYTES;
	staging->is_pinned =
		driver.host_alloc(&buffers, size_bytes, 0) == CUDA_SUCCESS;
	staging->buffers = staging->is_pinned ? buffers : malloc(size_bytes);
	return staging->buffers ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* So does a card that has no room for a stream. */
static CUstream
get_stream(void)
{
	CUstream stream;
	return driver.stream_create(&stream, CU_STREAM_NON_BLOCKING) ==
			       CUDA_SUCCESS
		       ? stream
		       : CU_STREAM_LEGACY;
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

	for (int i = 0; i < 2; i++)
		staging->streams[i] = get_stream();
	result = get_buffers(staging);
	if (result != CUDA_SUCCESS)
		staging_close(staging);
	return result;
}

bool
staging_close(struct staging *staging)
{
	if (staging->is_unfinished)
		staging->is_unfinished =
			driver.context_synchronize() != CUDA_SUCCESS;
	for (int i = 0; i < 2; i++)
		if (staging->streams[i] != CU_STREAM_LEGACY)
			DRIVER_UNDO(driver.stream_destroy(staging->streams[i]));
	if (!staging->is_unfinished && staging->is_pinned)
		DRIVER_UNDO(driver.host_free(staging->buffers));
	else if (!staging->is_unfinished)
		free(staging->buffers);
	context_leave(&staging->guard);
	release_context(staging);
	return !staging->is_unfinished;
}

static char *
buffer_of(const struct staging *staging, unsigned turn)
{
	return staging->buffers + turn % 2 * STAGING_PIECE_BYTES;
}

static CUresult
wait_for(const struct staging *staging, unsigned turn)
{
	return driver.stream_synchronize(staging->streams[turn % 2]);
}

static CUresult
finish_after(struct staging *staging, CUresult result)
{
	CUresult finished = staging_finish(staging);
	return result == CUDA_SUCCESS ? finished : result;
}

static CUresult
begin_reading(const struct staging *staging, unsigned turn, uint64_t address)
{
	return driver.copy_to_host(buffer_of(staging, turn), address,
				   STAGING_PIECE_BYTES,
				   staging->streams[turn % 2]);
}

CUresult
staging_read(struct staging *staging, uint64_t start, uint64_t end,
	     bool (*take)(const void *bytes, void *argument), void *argument)
{
	CUresult result = begin_reading(staging, 0, start);
	for (unsigned turn = 0; result == CUDA_SUCCESS && start < end; turn++) {
		start += STAGING_PIECE_BYTES;
		if (start < end)
			result = begin_reading(staging, turn + 1, start);
		if (result == CUDA_SUCCESS)
			result = wait_for(staging, turn);
		if (result == CUDA_SUCCESS &&
		    !take(buffer_of(staging, turn), argument))
			break;
	}
	return finish_after(staging, result);
}

static CUresult
write_piece(struct staging *staging, uint64_t address, const void *bytes)
{
	unsigned turn = staging->turn++;
	CUresult result = wait_for(staging, turn);
	if (result != CUDA_SUCCESS)
		return result;
	memcpy(buffer_of(staging, turn), bytes, STAGING_PIECE_BYTES);
	return driver.copy_to_device(address, buffer_of(staging, turn),
				     STAGING_PIECE_BYTES,
				     staging->streams[turn % 2]);
}

CUresult
staging_write(struct staging *staging, uint64_t address, const void *bytes)
{
	CUresult result = CUDA_SUCCESS;
	for (uint64_t at = 0;
	     result == CUDA_SUCCESS && at < staging->page_bytes;
	     at += STAGING_PIECE_BYTES)
		result = write_piece(staging, address + at,
				     (const char *)bytes + at);
	return result;
}

CUresult
staging_fill(struct staging *staging, uint64_t address, uint8_t value)
{
	return driver.fill_bytes(address, value, staging->page_bytes,
				 staging->streams[0]);
}

CUresult
staging_read_directly(struct staging *staging, uint64_t address, void *bytes)
{
	return finish_after(staging, driver.copy_to_host(bytes, address,
							 staging->page_bytes,
							 staging->streams[0]));
}

CUresult
staging_write_directly(struct staging *staging, uint64_t address,
		       const void *bytes)
{
	return finish_after(staging,
			    driver.copy_to_device(address, bytes,
						  staging->page_bytes,
						  staging->streams[0]));
}

/* A failed wait is reported, and made another way so that no copy is left. */
CUresult
staging_finish(struct staging *staging)
{
	CUresult result = wait_for(staging, 0);
	if (result == CUDA_SUCCESS)
		result = wait_for(staging, 1);
	staging->is_unfinished =
		result != CUDA_SUCCESS &&
		DRIVER_UNDO(driver.context_synchronize()) != CUDA_SUCCESS;
	return result;
}
