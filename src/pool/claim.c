/*
 * Mapping takes 35 to 120 ms per GiB, so a large floor is first claimed as a
 * few large handles that are never mapped. Each is traded for pages when the
 * job needs them, or when it idles.
 */
#include <stdlib.h>

#include "pool/internal.h"

#define CLAIM_BYTES (512 * MIB)

/* A floor up to this size is simply mapped. */
#define MAPPED_FLOOR_LIMIT_BYTES (4 * GIB)

void
claims_take_locked(struct pool *pool, uint64_t size_bytes)
{
	uint64_t count = size_bytes / CLAIM_BYTES;
	struct visit visit;
	if (size_bytes <= MAPPED_FLOOR_LIMIT_BYTES || pool->claim_count > 0 ||
	    CLAIM_BYTES % pool->vmm.page_bytes != 0)
		return;
	free(pool->claims);
	pool->claims = calloc(count, sizeof(*pool->claims));
	if (!pool->claims || visit_begin(&visit, NULL) != CUDA_SUCCESS)
		return;

	while (pool->claim_count < count &&
	       budget_reserve(pool->budget, CLAIM_BYTES)) {
		bool is_made = vmm_create(&pool->vmm, CLAIM_BYTES,
					  &pool->claims[pool->claim_count]) ==
			       CUDA_SUCCESS;
		budget_settle(pool->budget, CLAIM_BYTES,
			      is_made ? CLAIM_BYTES : 0);
		if (!is_made)
			break;
		pool->claim_count++;
		pool->arenas[ARENA_VMM].held_bytes += CLAIM_BYTES;
		pool->growth_count++;
	}
	visit_end(&visit);
}

uint64_t
claims_bytes(const struct pool *pool)
{
	return pool->claim_count * CLAIM_BYTES;
}

uint64_t
claims_release_one_locked(struct pool *pool)
{
	struct visit visit;
	if (pool->claim_count == 0 || visit_begin(&visit, NULL) != CUDA_SUCCESS)
		return 0;
	if (vmm_release(pool->claims[--pool->claim_count]))
		budget_credit(pool->budget, CLAIM_BYTES);
	pool->arenas[ARENA_VMM].held_bytes -= CLAIM_BYTES;
	visit_end(&visit);
	return CLAIM_BYTES;
}
