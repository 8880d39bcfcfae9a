/*
 * Below its tag, an entry has the address of the copy. For a uniform page it
 * has the page's number, the value and a low bit of 1.
 */
#include "pool/page_copy.h"

#include <string.h>
#include <sys/mman.h>

#include "base/units.h"
#include "budget/host_memory.h"

#define HUGE_PAGE_BYTES (2 * MIB)

static bool
is_uniform(CUmemGenericAllocationHandle copy)
{
	return copy & 1;
}

void *
page_copy_bytes(CUmemGenericAllocationHandle copy)
{
	return (void *)(uintptr_t)(copy & ~VMM_TAG_MASK);
}

CUmemGenericAllocationHandle
page_copy_uniform(uint64_t address, uint8_t value)
{
	uint64_t bits = address / HUGE_PAGE_BYTES << 9 | (uint64_t)value << 1;
	return VMM_TAG_ASLEEP | (bits & ~VMM_TAG_MASK) | 1;
}

/* Huge pages fill three times as fast. A child of fork() has no use for it. */
static char *
map_aligned(uint64_t size_bytes)
{
	char *mapped =
		mmap(NULL, size_bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (mapped == MAP_FAILED)
		return NULL;
	/* The kernel works downwards, so the top part joins the last copy. */
	uint64_t above_bytes = (uintptr_t)mapped % HUGE_PAGE_BYTES;
	char *start = mapped + HUGE_PAGE_BYTES - above_bytes;
	munmap(mapped, (size_t)(start - mapped));
	if (above_bytes > 0)
		munmap(start + size_bytes, above_bytes);
	madvise(start, size_bytes, MADV_HUGEPAGE);
	madvise(start, size_bytes, MADV_DONTFORK);
	return start;
}

/* A copy that has been uniform so far gets memory of its own. */
static const char *
expand(uint64_t page_bytes, uint64_t known_bytes,
       CUmemGenericAllocationHandle *copy)
{
	const char *obstacle = host_memory_take(page_bytes);
	if (obstacle)
		return obstacle;
	/* Linux gives an address of over 48 bits only to one that asks. */
	char *start = map_aligned(page_bytes);
	if (!start) {
		host_memory_give(page_bytes);
		return "the kernel gives no more host memory";
	}
	memset(start, (uint8_t)(*copy >> 1), known_bytes);
	*copy = VMM_TAG_ASLEEP | (uintptr_t)start;
	return NULL;
}

const char *
page_copy_add(uint64_t address, uint64_t page_bytes, uint64_t offset,
	      const void *piece, CUmemGenericAllocationHandle *copy)
{
	const uint8_t *first = piece;
	if (offset == 0)
		*copy = page_copy_uniform(address, *first);
	if (*copy == page_copy_uniform(address, *first) &&
	    memcmp(first, first + 1, STAGING_PIECE_BYTES - 1) == 0)
		return NULL;
	const char *obstacle =
		is_uniform(*copy) ? expand(page_bytes, offset, copy) : NULL;
	if (!obstacle)
		memcpy((char *)page_copy_bytes(*copy) + offset, piece,
		       STAGING_PIECE_BYTES);
	return obstacle;
}

CUresult
page_copy_restore(CUmemGenericAllocationHandle copy, struct staging *staging,
		  uint64_t address)
{
	return is_uniform(copy)
		       ? staging_fill(staging, address, (uint8_t)(copy >> 1))
		       : staging_write(staging, address, page_copy_bytes(copy));
}

void
page_copy_drop(CUmemGenericAllocationHandle copy, uint64_t page_bytes)
{
	if (is_uniform(copy))
		return;
	munmap(page_copy_bytes(copy), page_bytes);
	host_memory_give(page_bytes);
}

CUmemGenericAllocationHandle
page_copy_make_uncounted(uint64_t page_bytes)
{
	char *start = map_aligned(page_bytes);
	return start ? VMM_TAG_ASLEEP | (uintptr_t)start : 0;
}

void
page_copy_drop_uncounted(CUmemGenericAllocationHandle copy, uint64_t page_bytes)
{
	munmap(page_copy_bytes(copy), page_bytes);
}
