/*
 * A control that only finds each freed address in a flat hash table of the live
 * blocks, as any allocator that is given only an address must. It shows what
 * the machine's caches charge for many blocks. One thread may use it.
 */
#include <bit>
#include <vector>

#include "allocator.h"
#include "support.h"

constexpr uint64_t ALIGNMENT = 512;

struct slot {
	uint64_t address; /* 0 in an empty slot. */
	uint64_t size_bytes;
};

/* Open addressing, at most half full. Its size is a power of two. */
static std::vector<slot> slots(2);
static uint64_t live_count;
static uint64_t next_address = ALIGNMENT;

/* The next request gets it back, so a pair costs one lookup and no more. */
static slot *last_freed;

/* The slot that has the address, or else the one where it belongs. */
static slot &
find(uint64_t address)
{
	uint64_t mask = slots.size() - 1;
	uint64_t at = address * 0x9e3779b97f4a7c15U >> std::countl_zero(mask);
	while (slots[at].address != address && slots[at].address)
		at = (at + 1) & mask;
	return slots[at];
}

static slot &
add_block(uint64_t size_bytes)
{
	if (2 * ++live_count > slots.size()) {
		std::vector<slot> old(2 * slots.size());
		old.swap(slots);
		for (const slot &each : old)
			if (each.address)
				find(each.address) = each;
	}
	slot &added = find(next_address);
	added.address = next_address;
	next_address += (size_bytes / ALIGNMENT + 1) * ALIGNMENT;
	return added;
}

void
allocator_start()
{
}

void *
allocator_take(size_t bytes, cudaStream_t)
{
	slot &taken = last_freed ? *last_freed : add_block(bytes);
	last_freed = nullptr;
	taken.size_bytes = bytes;
	return reinterpret_cast<void *>(taken.address);
}

void
allocator_give(void *block, size_t bytes, cudaStream_t)
{
	last_freed = &find(reinterpret_cast<uint64_t>(block));
	if (last_freed->size_bytes != bytes)
		fail("lookup", "the freed block is not in the table");
}
