/* ipc.c: legacy sharing of cuMemAlloc blocks between processes. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device.h"
#include "space.h"

/* What a CUipcMemHandle holds. */
struct ticket {
	uint64_t pid;
	uint64_t file;
	uint64_t file_id;
	uint64_t block_id;
	uint64_t offset;
	uint64_t size;
	uint64_t unused;
	uint64_t seal; /* Over the rest, so that a foreign handle is refused. */
};

_Static_assert(sizeof(struct ticket) == sizeof(CUipcMemHandle),
	       "a ticket fills a handle");

/* The owner of an imported region. */
struct import {
	struct tree_node node; /* Keyed by import_key(). */
	struct block *block;
	unsigned opens;
};

static struct tree imports;

static uint64_t
seal_of(const struct ticket *ticket)
{
	uint64_t words[offsetof(struct ticket, seal) / sizeof(uint64_t)];
	memcpy(words, ticket, sizeof(words));
	uint64_t seal = 1;
	for (size_t i = 0; i < LENGTH(words); i++)
		seal = mix(seal + words[i]);
	return seal;
}

/* As on hardware, an interior pointer yields the whole block's handle. */
CUresult
ipc_get_handle(CUipcMemHandle *handle, CUdeviceptr address)
{
	const struct block *block = block_at(address);
	if (!handle || !block || block->region->kind != REGION_DEVICE)
		return CUDA_ERROR_INVALID_VALUE;
	struct memory *memory = block->region->memory;
	TRY(memory_share(memory));
	struct ticket ticket = {
		.pid = (uint64_t)getpid(),
		.file = (uint64_t)memory->file,
		.file_id = memory->file_id,
		.block_id = block->id,
		.offset = block->node.key - block->region->node.key,
		.size = block->size,
	};
	ticket.seal = seal_of(&ticket);
	memcpy(handle, &ticket, sizeof(ticket));
	return CUDA_SUCCESS;
}

static void
destroy_import(struct possession *possession)
{
	struct block *block = CONTAINER(possession, struct block, possession);
	struct region *region = block->region;
	struct import *import = region->owner;
	tree_remove(&imports, &import->node);
	free(import);
	block_remove(block);
	region_discard(region);
}

static uint64_t
import_key(const struct ticket *ticket, const struct context *context)
{
	return ticket->seal ^ mix(context->id);
}

static CUresult
check_memory(const struct memory *memory, const struct ticket *ticket,
	     int device, unsigned flags)
{
	if (memory->file_id != ticket->file_id)
		return CUDA_ERROR_INVALID_HANDLE;
	if (memory->device != device &&
	    (!flags || !device_reaches(device, memory->device)))
		return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
	return CUDA_SUCCESS;
}

static CUresult
add_import(const struct ticket *ticket, struct context *context, unsigned flags,
	   struct import **added)
{
	int file = memory_open_file((int)ticket->pid, (int)ticket->file);
	if (file < 0)
		return CUDA_ERROR_INVALID_HANDLE;
	struct memory *memory;
	TRY(memory_import(file, &memory));
	CUresult result = check_memory(memory, ticket, context->device, flags);
	if (result != CUDA_SUCCESS) {
		memory_release(memory);
		return result;
	}
	struct region *region = region_place(REGION_IMPORTED, memory);
	if (!region)
		return CUDA_ERROR_OUT_OF_MEMORY;

	struct import *import = must_calloc(1, sizeof(*import));
	region->context = context;
	region->owner = import;
	import->block = block_add(region, region->node.key + ticket->offset,
				  ticket->size);
	context_possess(context, &import->block->possession, destroy_import);
	tree_insert(&imports, &import->node, import_key(ticket, context), 0);
	*added = import;
	return CUDA_SUCCESS;
}

CUresult
ipc_open(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
	struct ticket ticket;
	memcpy(&ticket, &handle, sizeof(ticket));
	if (!address || flags & ~(unsigned)CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS ||
	    ticket.seal != seal_of(&ticket))
		return CUDA_ERROR_INVALID_VALUE;
	if (ticket.pid == (uint64_t)getpid())
		return CUDA_ERROR_INVALID_CONTEXT;

	struct context *context = context_current();
	uint64_t key = import_key(&ticket, context);
	struct tree_node *node = tree_floor(&imports, key);
	struct import *import;
	if (node && node->key == key)
		import = CONTAINER(node, struct import, node);
	else
		TRY(add_import(&ticket, context, flags, &import));
	import->opens++;
	*address = import->block->node.key;
	return CUDA_SUCCESS;
}

CUresult
ipc_close(CUdeviceptr address)
{
	struct block *block = block_starting_at(address);
	if (!block || block->region->kind != REGION_IMPORTED)
		return CUDA_ERROR_INVALID_VALUE;
	struct import *import = block->region->owner;
	if (--import->opens == 0)
		destroy_import(&block->possession);
	return CUDA_SUCCESS;
}
