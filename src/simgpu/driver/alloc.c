/* alloc.c: blocks that belong to a context, and the calls that free any. */
#include <stdlib.h>
#include <sys/mman.h>

#include "capture.h"
#include "costs.h"
#include "device.h"
#include "pool.h"
#include "settings.h"
#include "space.h"

#define LARGEST_SMALL_BYTES MIB

static void
destroy_device_block(struct possession *possession)
{
	struct block *block = CONTAINER(possession, struct block, possession);
	struct region *region = block->region;
	struct arena *arena = region->arena;
	if (arena) {
		cost_add(COST_SMALL_BLOCK, 0);
		arena_give(arena, region, block->node.key,
			   round_up(block->size, BLOCK_ALIGNMENT));
		region = arena_take_empty(arena);
	}
	block_remove(block);
	if (region) {
		cost_add(COST_FREE_PAGES, region->size);
		region_discard(region);
	}
}

static struct region *
new_pages(struct context *context, uint64_t size)
{
	struct region *region = region_place(
		REGION_DEVICE,
		memory_create(context->device, round_up(size, PAGE_BYTES)));
	if (region) {
		region->context = context;
		cost_add(COST_ALLOC_PAGES, region->size);
	}
	return region;
}

static struct block *
new_small_block(struct context *context, uint64_t size)
{
	struct arena *arena = &context->small_blocks;
	uint64_t rounded = round_up(size, BLOCK_ALIGNMENT);
	struct region *region;
	uint64_t address = arena_take(arena, rounded, &region);
	if (!address) {
		region = new_pages(context, PAGE_BYTES);
		if (!region)
			return NULL;
		region->arena = arena;
		address = region->node.key;
		arena_give(arena, region, address + rounded,
			   PAGE_BYTES - rounded);
	}
	cost_add(COST_SMALL_BLOCK, 0);
	return block_add(region, address, size);
}

static struct block *
new_large_block(struct context *context, uint64_t size)
{
	struct region *region = new_pages(context, size);
	return region ? block_add(region, region->node.key, size) : NULL;
}

static CUresult
check_request(const void *answer, size_t size)
{
	if (!answer || !size)
		return CUDA_ERROR_INVALID_VALUE;
	return size > LARGEST_BYTES ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult
alloc_device(CUdeviceptr *address, size_t size)
{
	TRY(check_request(address, size));
	struct context *context = context_current();
	struct block *block = size <= LARGEST_SMALL_BYTES
				      ? new_small_block(context, size)
				      : new_large_block(context, size);
	if (!block)
		return CUDA_ERROR_OUT_OF_MEMORY;
	context_possess(context, &block->possession, destroy_device_block);
	*address = block->node.key;
	return CUDA_SUCCESS;
}

CUresult
alloc_pitched(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
	      unsigned element_size)
{
	if (!pitch ||
	    (element_size != 4 && element_size != 8 && element_size != 16))
		return CUDA_ERROR_INVALID_VALUE;
	TRY(check_request(address, width));
	size_t row = round_up(width, BLOCK_ALIGNMENT);
	size_t size;
	if (__builtin_mul_overflow(row, height, &size))
		return CUDA_ERROR_OUT_OF_MEMORY;
	TRY(alloc_device(address, size));
	*pitch = row;
	return CUDA_SUCCESS;
}

static void
destroy_host_block(struct possession *possession)
{
	struct block *block = CONTAINER(possession, struct block, possession);
	struct region *region = block->region;
	if (region->kind != REGION_REGISTERED)
		munmap(region->memory->bytes.flat, region->size);
	block_remove(block);
	region_remove(region);
}

static void
add_host_block(enum region_kind kind, void *pointer, size_t size)
{
	struct memory *memory = memory_create_uncharged(NO_DEVICE, size);
	memory->bytes.flat = pointer;
	struct region *region = region_add(kind, (uintptr_t)pointer, memory);
	region->context = context_current();
	struct block *block = block_add(region, (uintptr_t)pointer, size);
	context_possess(region->context, &block->possession,
			destroy_host_block);
}

static CUresult
new_host_block(enum region_kind kind, size_t size, void **pointer)
{
	void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mapped == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;
	add_host_block(kind, mapped, size);
	*pointer = mapped;
	return CUDA_SUCCESS;
}

/* Managed pages move to a card when a kernel touches them: never, here. */
CUresult
alloc_managed(CUdeviceptr *address, size_t size, unsigned flags)
{
	TRY(check_request(address, size));
	if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)
		return CUDA_ERROR_INVALID_VALUE;
	void *pointer;
	TRY(new_host_block(REGION_MANAGED, size, &pointer));
	*address = (uintptr_t)pointer;
	return CUDA_SUCCESS;
}

CUresult
host_alloc_with_flags(void **pointer, size_t size, unsigned flags)
{
	unsigned known = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP |
			 CU_MEMHOSTALLOC_WRITECOMBINED;
	TRY(check_request(pointer, size));
	return flags & ~known ? CUDA_ERROR_INVALID_VALUE
			      : new_host_block(REGION_PINNED, size, pointer);
}

CUresult
host_alloc(void **pointer, size_t size)
{
	return host_alloc_with_flags(pointer, size, 0);
}

CUresult
host_register(void *pointer, size_t size, unsigned flags)
{
	(void)flags;
	TRY(check_request(pointer, size));
	if (region_overlaps((uintptr_t)pointer, size))
		return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	add_host_block(REGION_REGISTERED, pointer, size);
	return CUDA_SUCCESS;
}

CUresult
host_get_device_pointer(CUdeviceptr *address, void *pointer, unsigned flags)
{
	const struct region *region = region_at((uintptr_t)pointer);
	if (!address || flags || !region || !region_is_on_host(region))
		return CUDA_ERROR_INVALID_VALUE;
	*address = (uintptr_t)pointer;
	return CUDA_SUCCESS;
}

/* A free that happens later, when a context reset may have come first. */
struct late_free {
	uint64_t address;
	uint64_t id;
};

static struct late_free
begin_free(struct block *block)
{
	block->freeing = true;
	return (struct late_free){block->node.key, block->id};
}

static void
end_free(struct late_free late)
{
	struct block *block = block_starting_at(late.address);
	if (block && block->id == late.id)
		block->possession.destroy(&block->possession);
}

static CUresult
wait_and_free(struct block *block)
{
	struct context *context = block->region->context;
	TRY(context->fault);
	struct late_free late = begin_free(block);
	context_wait(context);
	end_free(late);
	return context->fault;
}

static struct block *
find_to_free(uint64_t address, unsigned kinds)
{
	struct block *block = block_starting_at(address);
	return block && !block->freeing && kinds & 1U << block->region->kind
		       ? block
		       : NULL;
}

static struct block *
find_device_block(uint64_t address)
{
	return find_to_free(address,
			    1U << REGION_DEVICE | 1U << REGION_MANAGED |
				    1U << REGION_POOL | 1U << REGION_GRAPH);
}

CUresult
host_free(void *pointer)
{
	struct block *block =
		find_to_free((uintptr_t)pointer, 1U << REGION_PINNED);
	if (!block)
		return pointer ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
	return wait_and_free(block);
}

CUresult
host_unregister(void *pointer)
{
	struct block *block =
		find_to_free((uintptr_t)pointer, 1U << REGION_REGISTERED);
	return block ? wait_and_free(block)
		     : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult
alloc_free(CUdeviceptr address)
{
	struct block *block = find_device_block(address);
	if (!block)
		return address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;

	/* For stream-ordered memory, cuda.h promises that there is no wait. */
	if (block->region->kind == REGION_POOL)
		pool_free(block, NULL);
	else if (block->region->kind == REGION_GRAPH)
		graph_memory_free(block->region->owner, NULL);
	else
		return wait_and_free(block);
	return CUDA_SUCCESS;
}

static void
run_late_free(void *late)
{
	end_free(*(struct late_free *)late);
	free(late);
}

CUresult
alloc_free_async(CUdeviceptr address, CUstream handle)
{
	struct stream *stream;
	TRY(stream_find_usable(handle, &stream));
	if (!address)
		return CUDA_SUCCESS;
	if (stream->capture)
		return capture_add_free(stream, address);
	struct block *block = find_device_block(address);
	if (!block)
		return CUDA_ERROR_INVALID_VALUE;

	if (block->region->kind == REGION_POOL) {
		pool_free(block, stream);
	} else if (block->region->kind == REGION_GRAPH) {
		graph_memory_free(block->region->owner, stream);
	} else {
		struct late_free *late = must_calloc(1, sizeof(*late));
		*late = begin_free(block);
		struct work work = {
			.kind = WORK_BOOKKEEPING,
			.function = run_late_free,
			.argument = late,
		};
		queue_add(stream, &work);
	}
	queue_relieve(stream);
	return CUDA_SUCCESS;
}

CUresult
alloc_get_info(size_t *free_bytes, size_t *total_bytes)
{
	int device = context_current()->device;
	uint64_t total = device_total_bytes(device);
	uint64_t shown = memory_used_bytes(device) + settings.page_cache_bytes;
	cost_add(COST_GET_INFO, 0);
	if (free_bytes)
		*free_bytes = total - smaller(shown, total);
	if (total_bytes)
		*total_bytes = total;
	return CUDA_SUCCESS;
}

/* The first ABI has 32-bit addresses. It is here to catch a wrong lookup. */

CUresult
alloc_get_info_v1(unsigned *free_bytes, unsigned *total_bytes)
{
	(void)free_bytes;
	(void)total_bytes;
	return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult
alloc_device_v1(unsigned *address, unsigned size)
{
	(void)address;
	(void)size;
	return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult
alloc_free_v1(unsigned address)
{
	(void)address;
	return CUDA_ERROR_NOT_SUPPORTED;
}
