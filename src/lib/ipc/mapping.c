#include "ipc/mapping.h"

#include <stdlib.h>

#include "base/units.h"

#define ALIGNMENT_BYTES (2 * MIB)

static CUresult
map_piece(struct ipc_mapping *mapping, uint64_t offset, int file,
	  uint64_t size_bytes)
{
	if (size_bytes == 0 || size_bytes > mapping->size_bytes - offset)
		return CUDA_ERROR_INVALID_HANDLE;
	CUmemGenericAllocationHandle handle;
	CUresult result =
		driver.mem_import(&handle, (void *)(intptr_t)file,
				  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
	if (result != CUDA_SUCCESS)
		return result;

	result = driver.mem_map(mapping->start + offset, size_bytes, 0, handle,
				0);
	if (result == CUDA_SUCCESS)
		mapping->piece_bytes[mapping->piece_count++] = size_bytes;
	/* The mapping alone keeps the memory. */
	DRIVER_UNDO(driver.mem_release(handle));
	return result;
}

static CUresult
map_batch(struct ipc_mapping *mapping, uint64_t *offset,
	  const struct ipc_reply *reply, const struct channel_files *files)
{
	if (files->count == 0)
		return CUDA_ERROR_INVALID_HANDLE;
	uint64_t *larger = realloc(mapping->piece_bytes,
				   (mapping->piece_count + files->count) *
					   sizeof(*larger));
	if (!larger)
		return CUDA_ERROR_OUT_OF_MEMORY;
	mapping->piece_bytes = larger;

	CUresult result = CUDA_SUCCESS;
	for (size_t i = 0; i < files->count && result == CUDA_SUCCESS; i++) {
		result = map_piece(mapping, *offset, files->files[i],
				   reply->file_bytes[i]);
		*offset += reply->file_bytes[i];
	}
	return result;
}

static void
unmap_pages(struct ipc_mapping *mapping)
{
	uint64_t address = mapping->start;
	for (size_t i = 0; i < mapping->piece_count; i++) {
		DRIVER_UNDO(driver.mem_unmap(address, mapping->piece_bytes[i]));
		address += mapping->piece_bytes[i];
	}
	DRIVER_UNDO(driver.address_free(mapping->start, mapping->size_bytes));
	free(mapping->piece_bytes);
}

CUresult
ipc_mapping_grant(const struct ipc_mapping *mapping, int device)
{
	CUmemAccessDesc access = {
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
		.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
	};
	CUresult result = mapping->is_chunk
				  ? CUDA_SUCCESS
				  : driver.mem_set_access(mapping->start,
							  mapping->size_bytes,
							  &access, 1);
	return result == CUDA_ERROR_INVALID_DEVICE
		       ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED
		       : result;
}

static CUresult
map_pages(struct ipc_mapping *mapping, int device, struct ipc_reply *reply,
	  struct channel_files *files)
{
	CUdeviceptr start;
	CUresult result = driver.address_reserve(&start, mapping->size_bytes,
						 ALIGNMENT_BYTES, 0, 0);
	if (result != CUDA_SUCCESS)
		return result;
	mapping->start = start;

	uint64_t their_start = reply->start;
	uint64_t offset = 0;
	result = map_batch(mapping, &offset, reply, files);
	while (result == CUDA_SUCCESS && offset < mapping->size_bytes) {
		result = client_lease_continue(
			&mapping->lease, their_start + offset, reply, files);
		if (result == CUDA_SUCCESS)
			result = map_batch(mapping, &offset, reply, files);
	}
	if (result == CUDA_SUCCESS)
		result = ipc_mapping_grant(mapping, device);
	if (result != CUDA_SUCCESS)
		unmap_pages(mapping);
	return result;
}

static CUresult
map_reply(struct ipc_mapping *mapping, int device, unsigned flags,
	  struct ipc_reply *reply, struct channel_files *files)
{
	const struct token *token = &mapping->lease.token;
	if (reply->start > token->address ||
	    reply->end < token->address + token->size_bytes)
		return CUDA_ERROR_INVALID_HANDLE;
	uint64_t offset = token->address - reply->start;
	mapping->size_bytes = reply->end - reply->start;
	mapping->is_chunk = files->count == 0;

	struct context_guard guard;
	CUresult result = context_enter(&guard, NULL);
	if (result != CUDA_SUCCESS)
		return result;
	if (mapping->is_chunk) {
		/* The driver counts the opens of a chunk's several blocks. */
		CUdeviceptr start = 0;
		result = driver.ipc_open(&start, reply->chunk, flags);
		mapping->start = start;
	} else {
		result = map_pages(mapping, device, reply, files);
	}
	context_leave(&guard);
	mapping->address = mapping->start + offset;
	return result;
}

CUresult
ipc_mapping_open(struct ipc_mapping *mapping, const struct token *token,
		 const struct stream_ref *stream, unsigned flags)
{
	*mapping = (struct ipc_mapping){0};
	struct ipc_reply reply = {0};
	struct channel_files files = {0};
	CUresult result =
		client_lease_begin(&mapping->lease, token, &reply, &files);
	if (result == CUDA_SUCCESS) {
		result = map_reply(mapping, stream->device, flags, &reply,
				   &files);
		if (result != CUDA_SUCCESS)
			client_lease_end(&mapping->lease);
	}
	channel_close_files(&files);
	return result;
}

void
ipc_mapping_close(struct ipc_mapping *mapping, CUcontext context)
{
	struct context_guard guard;
	if (context_enter(&guard, context) == CUDA_SUCCESS) {
		if (!mapping->is_chunk)
			unmap_pages(mapping);
		else if (context)
			DRIVER_UNDO(driver.ipc_close(mapping->start));
		context_leave(&guard);
	}
	client_lease_end(&mapping->lease);
}
