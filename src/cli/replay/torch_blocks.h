/* torch_blocks.h: the blocks of PyTorch's cache, and the free ones in order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct torch_segment {
	struct torch_segment *older;
	struct torch_segment *newer;
	struct torch_block *first;
	uint64_t group;  /* Which tensors may use it. */
	uint64_t serial; /* From 1. */
	uint64_t size_bytes;
	uint16_t pool;
};

/* A segment's blocks are listed in the order of their addresses. */
struct torch_block {
	struct torch_segment *segment;
	struct torch_block *before;
	struct torch_block *after;
	uint64_t address;
	uint64_t size_bytes;
	bool is_live;
};

/* Free blocks by group, and then in the order of best fit. */
struct torch_blocks {
	struct torch_block **blocks; /* The array is owned. */
	size_t count;
	size_t capacity;
};

/* A block must not change while it is listed. */
void torch_blocks_add(struct torch_blocks *list, struct torch_block *block);
void torch_blocks_remove(struct torch_blocks *list,
			 const struct torch_block *block);

/* The place of the best fit for a size, if the group has one. */
size_t torch_blocks_find(const struct torch_blocks *list, uint64_t group,
			 uint64_t size_bytes);

/* NULL if that place holds no block of the group. */
struct torch_block *torch_blocks_at(const struct torch_blocks *list,
				    size_t place, uint64_t group);

/* Cuts a block short, and returns the rest as a new one. */
struct torch_block *torch_block_split(struct torch_block *block,
				      uint64_t size_bytes);
void torch_block_absorb_next(struct torch_block *block);
