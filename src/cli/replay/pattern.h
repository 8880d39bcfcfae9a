/*
 * pattern.h: what a replayed block should hold, and where it is sampled.
 * Traces allocate terabytes in all, so only a few spots are written.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PATTERN_SPOT_BYTES 64
#define PATTERN_MAX_SPOTS 8

struct pattern_spot {
	uint64_t offset;
	size_t size_bytes;
};

/* Chooses the head, the tail and some of the interior. Returns the count. */
size_t pattern_spots(uint64_t address, uint64_t size_bytes,
		     struct pattern_spot spots[PATTERN_MAX_SPOTS]);

/* A byte depends only on its block and offset, so spots may overlap. */
void pattern_fill(uint8_t *bytes, uint32_t block, struct pattern_spot spot);
