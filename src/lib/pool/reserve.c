/*
 * Mapping takes 35 to 120 ms per GiB, so a large floor is first claimed as a
 * few large handles that are never mapped. Each is traded for pages when the
 * job needs them, or when it idles.
 */
#include <stdlib.h>

#include "pool/types.h"

#define CLAIM_BYTES (512 * MIB)

/* The claims that are traded first are small, so the job starts sooner. */
#define SMALL_CLAIM_BYTES (64 * MIB)

/* A floor up to this size is simply mapped. */
#define MAPPED_FLOOR_LIMIT_BYTES (4 * GIB)

struct claim {
	struct claim *next;
	CUmemGenericAllocationHandle handle;
	uint64_t size_bytes;
};

static bool
add_locked(struct pool *pool, uint64_t size_bytes)
{
	struct claim *claim = malloc(sizeof(*claim));
	if (!claim || !budget_reserve(pool->budget, size_bytes)) {
		free(claim);
		return false;
	}
	*claim = (struct claim){.next = pool->claims, .size_bytes = size_bytes};
	bool is_made = vmm_create(&pool->vmm, size_bytes, &claim->handle) ==
		       CUDA_SUCCESS;
	budget_settle(pool->budget, size_bytes, is_made ? size_bytes : 0);
	if (!is_made) {
		free(claim);
		return false;
	}
	pool->claims = claim;
	pool->claimed_bytes += size_bytes;
	pool->arenas[ARENA_VMM].held_bytes += size_bytes;
	pool->growth_count++;
	return true;
}

void
claims_take_locked(struct pool *pool, uint64_t floor_bytes)
{
	struct visit visit;
	if (floor_bytes <= MAPPED_FLOOR_LIMIT_BYTES ||
	    SMALL_CLAIM_BYTES % pool->vmm.page_bytes != 0 ||
	    visit_begin(&visit, NULL) != CUDA_SUCCESS)
		return;
	while (floor_bytes >= SMALL_CLAIM_BYTES) {
		uint64_t size_bytes =
			floor_bytes > CLAIM_BYTES + CLAIM_BYTES / 2
				? CLAIM_BYTES
				: SMALL_CLAIM_BYTES;
		if (!add_locked(pool, size_bytes))
			break;
		floor_bytes -= size_bytes;
	}
	visit_end(&visit);
}

uint64_t
claims_release_one_locked(struct pool *pool)
{
	struct claim *claim = pool->claims;
	struct visit visit;
	if (!claim || visit_begin(&visit, NULL) != CUDA_SUCCESS)
		return 0;
	uint64_t size_bytes = claim->size_bytes;
	if (vmm_release(claim->handle))
		budget_credit(pool->budget, size_bytes);
	visit_end(&visit);
	pool->claims = claim->next;
	pool->claimed_bytes -= size_bytes;
	pool->arenas[ARENA_VMM].held_bytes -= size_bytes;
	free(claim);
	return size_bytes;
}
