#include "space.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device.h"

static struct tree regions;
static struct tree blocks;

/* A raw call, because sanitizers would prepare shadow memory for all of it. */
static uint64_t
map_nothing(uint64_t size)
{
	long address = syscall(
		SYS_mmap, NULL, size, (long)PROT_NONE,
		(long)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE), -1L, 0L);
	return address == -1 ? 0 : (uint64_t)address;
}

void
space_unreserve(uint64_t address, uint64_t size)
{
	if (size)
		syscall(SYS_munmap, address, size);
}

uint64_t
space_reserve(uint64_t size, uint64_t alignment)
{
	/* Next to an earlier range it is aligned, and costs no new mapping. */
	uint64_t address = map_nothing(size);
	if (address % alignment == 0)
		return address;
	space_unreserve(address, size);

	uint64_t start = map_nothing(size + alignment);
	if (!start)
		return 0;
	address = round_up(start + 1, alignment);
	space_unreserve(start, address - start);
	space_unreserve(address + size, start + alignment - address);
	return address;
}

struct region *
region_add(enum region_kind kind, uint64_t address, struct memory *memory)
{
	struct region *region =
		must_calloc(1, sizeof(*region) + (size_t)device_count);
	region->size = memory->bytes.size;
	region->id = unique_id();
	region->kind = kind;
	region->memory = memory;
	region->access = region->own_access;
	tree_insert(&regions, &region->node, address, 0);
	return region;
}

void
region_remove(struct region *region)
{
	tree_remove(&regions, &region->node);
	memory_release(region->memory);
	free(region);
}

struct region *
region_place(enum region_kind kind, struct memory *memory)
{
	if (!memory)
		return NULL;
	uint64_t address = space_reserve(memory->bytes.size, PAGE_BYTES);
	if (!address) {
		memory_release(memory);
		return NULL;
	}
	return region_add(kind, address, memory);
}

void
region_discard(struct region *region)
{
	space_unreserve(region->node.key, region->size);
	region_remove(region);
}

static struct region *
last_region_from(uint64_t address)
{
	struct tree_node *node = tree_floor(&regions, address);
	return node ? CONTAINER(node, struct region, node) : NULL;
}

struct region *
region_at(uint64_t address)
{
	struct region *region = last_region_from(address);
	return region && address - region->node.key < region->size ? region
								   : NULL;
}

bool
region_overlaps(uint64_t address, uint64_t size)
{
	struct region *region = last_region_from(address + size - 1);
	return region && region->node.key + region->size > address;
}

bool
region_is_on_host(const struct region *region)
{
	return region->kind == REGION_MANAGED ||
	       region->kind == REGION_PINNED ||
	       region->kind == REGION_REGISTERED;
}

struct block *
block_add(struct region *region, uint64_t address, uint64_t size)
{
	struct block *block = must_calloc(1, sizeof(*block));
	block->size = size;
	block->id = unique_id();
	block->region = region;
	tree_insert(&blocks, &block->node, address, 0);
	live_objects.allocations++;
	return block;
}

void
block_remove(struct block *block)
{
	live_objects.allocations--;
	tree_remove(&blocks, &block->node);
	list_remove(&block->possession.link);
	free(block);
}

struct block *
block_at(uint64_t address)
{
	struct tree_node *node = tree_floor(&blocks, address);
	if (!node)
		return NULL;
	struct block *block = CONTAINER(node, struct block, node);
	return address - node->key < block->size ? block : NULL;
}

struct block *
block_starting_at(uint64_t address)
{
	struct block *block = block_at(address);
	return block && block->node.key == address ? block : NULL;
}
