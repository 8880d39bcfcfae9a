/*
 * What goes through the staging buffers is compared with what a plain copy
 * gives, which is how the job itself would see it.
 */
#include "pool/round_trip.h"

#include <stdlib.h>
#include <string.h>

#define FILL_VALUE 0x5a

#define TRY(call)                                                              \
	do {                                                                   \
		CUresult tried = (call);                                       \
		if (tried != CUDA_SUCCESS)                                     \
			return tried;                                          \
	} while (0)

struct trip {
	struct staging *staging;
	uint64_t page_bytes;
	char *expected[2]; /* The second follows the first. */
	char *found;
	unsigned read_count;
	bool differs;
};

/* Two pages that are no part of the pool. */
struct own_pages {
	struct va_range va;
	CUmemGenericAllocationHandle handles[2];
	size_t count;
	struct span mapped;
};

static bool
compare_piece(const void *bytes, void *argument)
{
	struct trip *trip = argument;
	const char *expected =
		trip->expected[0] + STAGING_PIECE_BYTES * trip->read_count++;
	trip->differs |= memcmp(bytes, expected, STAGING_PIECE_BYTES) != 0;
	return true;
}

static CUresult
compare_directly(struct trip *trip, uint64_t address, const char *expected)
{
	TRY(staging_read_directly(trip->staging, address, trip->found));
	trip->differs |= memcmp(trip->found, expected, trip->page_bytes) != 0;
	return CUDA_SUCCESS;
}

static CUresult
write_staged(struct trip *trip, uint64_t address, bool fills_next)
{
	CUresult result =
		staging_write(trip->staging, address, trip->expected[0]);
	if (result == CUDA_SUCCESS && fills_next)
		result = staging_fill(trip->staging, address + trip->page_bytes,
				      FILL_VALUE);
	TRY(staging_finish(trip->staging));
	return result;
}

static CUresult
map_own(const struct vmm *vmm, struct own_pages *own, int first)
{
	CUmemGenericAllocationHandle order[] = {own->handles[first],
						own->handles[!first]};
	TRY(vmm_map_noting(vmm, vmm_span_of(&own->va), order, vmm->page_bytes,
			   &own->mapped));
	own->mapped = vmm_span_of(&own->va);
	return CUDA_SUCCESS;
}

/* The pages change places, so each comes back to memory with other bytes. */
static CUresult
send_own(struct trip *trip, const struct vmm *vmm, struct own_pages *own)
{
	uint64_t addresses[] = {own->va.start, own->va.start + vmm->page_bytes};
	for (uint64_t at = 0; at < trip->page_bytes; at += sizeof(at))
		memcpy(trip->expected[0] + at, &(uint64_t){~at}, sizeof(at));
	memset(trip->expected[1], FILL_VALUE, trip->page_bytes);

	TRY(map_own(vmm, own, 0));
	for (int i = 0; i < 2; i++)
		TRY(staging_write_directly(trip->staging, addresses[i],
					   trip->expected[i]));
	TRY(vmm_set_read_only(vmm, own->mapped));
	TRY(staging_read(trip->staging, own->mapped.start, own->mapped.end,
			 compare_piece, trip));
	TRY(vmm_unmap(own->mapped));
	own->mapped = (struct span){0};

	TRY(map_own(vmm, own, 1));
	TRY(write_staged(trip, addresses[0], true));
	for (int i = 0; i < 2; i++)
		TRY(compare_directly(trip, addresses[i], trip->expected[i]));
	return CUDA_SUCCESS;
}

static CUresult
get_own(const struct vmm *vmm, struct own_pages *own)
{
	for (; own->count < 2; own->count++)
		TRY(vmm_create(vmm, vmm->page_bytes,
			       &own->handles[own->count]));
	return vmm_reserve(vmm, &own->va, 2 * vmm->page_bytes,
			   2 * vmm->page_bytes);
}

/* Returns the bytes that the driver still holds. */
static uint64_t
drop_own(const struct trip *trip, struct own_pages *own)
{
	uint64_t bytes = own->count * trip->page_bytes;
	if (trip->staging->is_unfinished ||
	    vmm_unmap(own->mapped) != CUDA_SUCCESS) {
		free(own->va.pages);
		return bytes;
	}
	if (own->va.pages)
		vmm_unreserve(&own->va);
	while (own->count > 0)
		if (vmm_release(own->handles[--own->count]))
			bytes -= trip->page_bytes;
	return bytes;
}

static CUresult
try_own_pages(struct pool *pool, struct trip *trip)
{
	uint64_t bytes = 2 * trip->page_bytes;
	if (!budget_reserve(pool->budget, bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;
	struct own_pages own = {0};
	CUresult result = get_own(&pool->pages.vmm, &own);
	if (result == CUDA_SUCCESS)
		result = send_own(trip, &pool->pages.vmm, &own);
	budget_commit(pool->budget, bytes, drop_own(trip, &own));
	if (result == CUDA_SUCCESS && !trip->differs)
		pool->round_trip = ROUND_TRIP_PASSED;
	return result;
}

/*
 * The page gets its own bytes again, so a copy that fails loses nothing. That
 * cannot show a write that is dropped, so a later sleep tries again.
 */
static CUresult
try_in_place(struct trip *trip, uint64_t address)
{
	struct staging *staging = trip->staging;
	trip->read_count = 0;
	TRY(staging_read_directly(staging, address, trip->expected[0]));
	TRY(staging_read(staging, address, address + trip->page_bytes,
			 compare_piece, trip));
	if (trip->differs)
		return CUDA_SUCCESS;
	CUresult result = write_staged(trip, address, false);
	if (result == CUDA_SUCCESS)
		result = compare_directly(trip, address, trip->expected[0]);
	if (result != CUDA_SUCCESS || trip->differs)
		DRIVER_UNDO(staging_write_directly(staging, address,
						   trip->expected[0]));
	return result;
}

void
round_trip_locked(struct pool *pool, struct staging *staging,
		  uint64_t live_page, struct pool_sleep_result *result)
{
	if (pool->round_trip != ROUND_TRIP_UNTRIED)
		return;
	uint64_t page_bytes = pool_page_bytes(pool);
	char *memory = malloc(3 * page_bytes);
	if (!memory) {
		result->host_obstacle =
			"the host has no memory for a trial copy";
		return;
	}
	struct trip trip = {staging,
			    page_bytes,
			    {memory, memory + page_bytes},
			    .found = memory + 2 * page_bytes};
	result->failure = try_own_pages(pool, &trip);
	if (result->failure == CUDA_ERROR_OUT_OF_MEMORY && !trip.differs &&
	    !staging->is_unfinished)
		result->failure = try_in_place(&trip, live_page);
	if (trip.differs)
		pool->round_trip = ROUND_TRIP_FAILED;
	/* A copy that is still queued may write there. */
	if (!staging->is_unfinished)
		free(memory);
} /* NOLINT(clang-analyzer-unix.Malloc) */

bool
pool_has_failed_round_trip(const struct pool *pool)
{
	return pool->round_trip == ROUND_TRIP_FAILED;
}
