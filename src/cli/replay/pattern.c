#include "cli/replay/pattern.h"

#include "base/units.h"

#define PAGE_BYTES (2 * MIB)
#define INTERIOR_SPOTS (PATTERN_MAX_SPOTS - 2)

/* One to one, and each input bit affects every output bit. */
static uint64_t
mix_bits(uint64_t value)
{
	for (int round = 0; round < 3; round++) {
		value = (value + 1) * UINT64_C(0x9e3779b97f4a7c15);
		value ^= value >> 32;
	}
	return value;
}

static struct pattern_spot
spot_at(uint64_t offset, uint64_t block_bytes)
{
	return (struct pattern_spot){
		offset, min_u64(block_bytes - offset, PATTERN_SPOT_BYTES)};
}

size_t
pattern_spots(uint64_t address, uint64_t size_bytes,
	      struct pattern_spot spots[PATTERN_MAX_SPOTS])
{
	size_t count = 0;

	spots[count++] = spot_at(0, size_bytes);
	if (size_bytes <= PATTERN_SPOT_BYTES)
		return count;
	spots[count++] = spot_at(size_bytes - PATTERN_SPOT_BYTES, size_bytes);

	/*
	 * Interior spots start a device page where they can. If one page is
	 * mapped into two blocks, their spots then land on the same bytes.
	 */
	uint64_t first = PAGE_BYTES - address % PAGE_BYTES;
	if (first >= size_bytes) {
		spots[count++] = spot_at(size_bytes / 2, size_bytes);
		return count;
	}
	uint64_t pages = (size_bytes - first - 1) / PAGE_BYTES + 1;
	uint64_t chosen = min_u64(pages, INTERIOR_SPOTS);
	for (uint64_t i = 0; i < chosen; i++) {
		uint64_t page = (2 * i + 1) * pages / (2 * chosen);
		spots[count++] = spot_at(first + page * PAGE_BYTES, size_bytes);
	}
	return count;
}

void
pattern_fill(uint8_t *bytes, uint32_t block, struct pattern_spot spot)
{
	uint64_t seed = mix_bits(block);
	uint64_t word = 0;

	for (size_t i = 0; i < spot.size_bytes; i++) {
		uint64_t offset = spot.offset + i;
		if (i == 0 || offset % 8 == 0)
			word = mix_bits(seed + offset / 8);
		bytes[i] = (uint8_t)(word >> (offset % 8 * 8));
	}
}
