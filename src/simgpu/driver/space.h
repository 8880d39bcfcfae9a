/*
 * space.h: the device's address space. Addresses are translated in software;
 * the host only reserves them, so that they are unique and fault on the CPU.
 *
 * A region is a range that is backed by memory. A block is what an allocation
 * call returned; it lies in one region, which it may share with others.
 */
#pragma once

#include "context.h"
#include "memory.h"
#include "tree.h"

enum region_kind {
	REGION_DEVICE,
	REGION_IMPORTED,
	REGION_MANAGED,
	REGION_PINNED,
	REGION_REGISTERED,
	REGION_VMM,
	REGION_POOL,
	REGION_GRAPH,
};

struct region {
	struct tree_node node; /* Keyed by address. */
	uint64_t size;
	uint64_t id;
	enum region_kind kind;
	struct memory *memory;   /* The region holds a reference. */
	struct context *context; /* NULL for the kinds that outlive one. */
	void *owner; /* Its VMM handle, pool, import or graph allocation. */
	struct arena *arena; /* Lists its unallocated parts, if it is shared. */
	struct link empty;   /* In the arena that has all of it. */
	bool dormant;        /* Graph memory outside its lifetime. */
	uint8_t *access;     /* By device, for the kinds without a context. */
	uint8_t own_access[];
};

struct block {
	struct tree_node node; /* Keyed by address. */
	uint64_t size;         /* As requested. */
	uint64_t id;
	struct region *region;
	struct possession possession;
	bool sync_memops;
	bool freeing; /* Its free is queued. */
};

/* Returns 0 on failure. Sizes and alignments are multiples of PAGE_BYTES. */
uint64_t space_reserve(uint64_t size, uint64_t alignment);
void space_unreserve(uint64_t address, uint64_t size);

/* Maps all of `memory`, and takes over the caller's reference to it. */
struct region *region_add(enum region_kind kind, uint64_t address,
			  struct memory *memory);
void region_remove(struct region *region);

/* The same, at addresses of its own. NULL on failure, or for no memory. */
struct region *region_place(enum region_kind kind, struct memory *memory);
void region_discard(struct region *region);

struct region *region_at(uint64_t address);
bool region_overlaps(uint64_t address, uint64_t size);

/* Whether the CPU can use its addresses. */
bool region_is_on_host(const struct region *region);

struct block *block_add(struct region *region, uint64_t address, uint64_t size);
void block_remove(struct block *block);

/* The block that contains an address, and the one that starts at it. */
struct block *block_at(uint64_t address);
struct block *block_starting_at(uint64_t address);
