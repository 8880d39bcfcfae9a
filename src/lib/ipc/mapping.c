#include "ipc/mapping.h"

#include <stdlib.h>

#include "base/units.h"

#define ALIGNMENT_BYTES (2 * MIB)

/* Undoing must not be lost to one passing failure. */
#define INSIST(call)                                                           \
	do {                                                                   \
		for (int tries = 0; tries < 3; tries++)                        \
			if ((call) == CUDA_SUCCESS)                            \
				break;                                         \
	} while (0)

static CUresult
map_piece(struct view *view, uint64_t offset, int file, uint64_t size_bytes)
{
	if (size_bytes == 0 || size_bytes > view->size_bytes - offset)
		return CUDA_ERROR_INVALID_HANDLE;
	CUmemGenericAllocationHandle handle;
	CUresult result =
		driver.mem_import(&handle, (void *)(intptr_t)file,
				  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
	if (result != CUDA_SUCCESS)
		return result;

	result = driver.mem_map(view->start + offset, size_bytes, 0, handle, 0);
	if (result == CUDA_SUCCESS)
		view->piece_bytes[view->piece_count++] = size_bytes;
	/* The mapping alone keeps the memory. */
	INSIST(driver.mem_release(handle));
	return result;
}

static CUresult
map_batch(struct view *view, uint64_t *offset, const struct answer *answer,
	  const struct channel_files *files)
{
	if (files->count == 0)
		return CUDA_ERROR_INVALID_HANDLE;
	uint64_t *larger =
		realloc(view->piece_bytes,
			(view->piece_count + files->count) * sizeof(*larger));
	if (!larger)
		return CUDA_ERROR_OUT_OF_MEMORY;
	view->piece_bytes = larger;

	CUresult result = CUDA_SUCCESS;
	for (size_t i = 0; i < files->count && result == CUDA_SUCCESS; i++) {
		result = map_piece(view, *offset, files->files[i],
				   answer->file_bytes[i]);
		*offset += answer->file_bytes[i];
	}
	return result;
}

static void
unmap_pages(struct view *view)
{
	uint64_t address = view->start;
	for (size_t i = 0; i < view->piece_count; i++) {
		INSIST(driver.mem_unmap(address, view->piece_bytes[i]));
		address += view->piece_bytes[i];
	}
	INSIST(driver.address_free(view->start, view->size_bytes));
	free(view->piece_bytes);
}

CUresult
view_grant(const struct view *view, int device)
{
	CUmemAccessDesc access = {
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
		.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
	};
	CUresult result =
		view->is_chunk
			? CUDA_SUCCESS
			: driver.mem_set_access(view->start, view->size_bytes,
						&access, 1);
	return result == CUDA_ERROR_INVALID_DEVICE
		       ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED
		       : result;
}

static CUresult
map_pages(struct view *view, int device, struct answer *answer,
	  struct channel_files *files)
{
	CUdeviceptr start;
	CUresult result = driver.address_reserve(&start, view->size_bytes,
						 ALIGNMENT_BYTES, 0, 0);
	if (result != CUDA_SUCCESS)
		return result;
	view->start = start;

	uint64_t their_start = answer->start;
	uint64_t offset = 0;
	result = map_batch(view, &offset, answer, files);
	while (result == CUDA_SUCCESS && offset < view->size_bytes) {
		result = loan_continue(&view->loan, their_start + offset,
				       answer, files);
		if (result == CUDA_SUCCESS)
			result = map_batch(view, &offset, answer, files);
	}
	if (result == CUDA_SUCCESS)
		result = view_grant(view, device);
	if (result != CUDA_SUCCESS)
		unmap_pages(view);
	return result;
}

static CUresult
map_answer(struct view *view, int device, unsigned flags, struct answer *answer,
	   struct channel_files *files)
{
	const struct token *token = &view->loan.token;
	if (answer->start > token->address ||
	    answer->end < token->address + token->size_bytes)
		return CUDA_ERROR_INVALID_HANDLE;
	uint64_t offset = token->address - answer->start;
	view->size_bytes = answer->end - answer->start;
	view->is_chunk = files->count == 0;

	struct visit visit;
	CUresult result = visit_begin(&visit, NULL);
	if (result != CUDA_SUCCESS)
		return result;
	if (view->is_chunk) {
		/* The driver counts the opens of a chunk's several blocks. */
		CUdeviceptr start = 0;
		result = driver.ipc_open(&start, answer->chunk, flags);
		view->start = start;
	} else {
		result = map_pages(view, device, answer, files);
	}
	visit_end(&visit);
	view->address = view->start + offset;
	return result;
}

CUresult
view_open(struct view *view, const struct token *token,
	  const struct place *place, unsigned flags)
{
	*view = (struct view){0};
	struct answer answer = {0};
	struct channel_files files = {0};
	CUresult result = loan_begin(&view->loan, token, &answer, &files);
	if (result == CUDA_SUCCESS) {
		result =
			map_answer(view, place->device, flags, &answer, &files);
		if (result != CUDA_SUCCESS)
			loan_end(&view->loan);
	}
	channel_close_files(&files);
	return result;
}

void
view_close(struct view *view, CUcontext context)
{
	struct visit visit;
	if (visit_begin(&visit, context) == CUDA_SUCCESS) {
		if (!view->is_chunk)
			unmap_pages(view);
		else if (context)
			INSIST(driver.ipc_close(view->start));
		visit_end(&visit);
	}
	loan_end(&view->loan);
}
