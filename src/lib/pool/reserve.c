/*
 * Mapping takes 35 to 120 ms per GiB, so a large floor is first taken as a
 * few large handles that are never mapped. Each is traded for pages when the
 * job needs them, or when it idles.
 */
#include "pool/reserve.h"

#include <stdlib.h>

#define RESERVE_BYTES (512 * MIB)

/* The reserves that are traded first are small, so the job starts sooner. */
#define SMALL_RESERVE_BYTES (64 * MIB)

/* A floor up to this size is simply mapped. */
#define MAPPED_FLOOR_LIMIT_BYTES (4 * GIB)

struct reserve {
	struct reserve *next;
	CUmemGenericAllocationHandle handle;
	uint64_t size_bytes;
};

bool
reserve_add_locked(struct pool *pool, uint64_t size_bytes)
{
	struct reserve *reserve = malloc(sizeof(*reserve));
	if (!reserve || !budget_reserve(pool->budget, size_bytes)) {
		free(reserve);
		return false;
	}
	*reserve = (struct reserve){.next = pool->floor.reserves,
				    .size_bytes = size_bytes};
	bool is_made =
		CONTEXT_CALL(NULL, vmm_create(&pool->pages.vmm, size_bytes,
					      &reserve->handle)) ==
		CUDA_SUCCESS;
	budget_commit(pool->budget, size_bytes, is_made ? size_bytes : 0);
	if (!is_made) {
		free(reserve);
		return false;
	}
	pool->floor.reserves = reserve;
	pool->floor.reserve_bytes += size_bytes;
	pool->arenas[ARENA_VMM].held_bytes += size_bytes;
	pool->growth_count++;
	return true;
}

void
reserve_take_locked(struct pool *pool, uint64_t floor_bytes)
{
	if (floor_bytes <= MAPPED_FLOOR_LIMIT_BYTES ||
	    SMALL_RESERVE_BYTES % pool_page_bytes(pool) != 0)
		return;
	while (floor_bytes >= SMALL_RESERVE_BYTES) {
		uint64_t size_bytes =
			floor_bytes > RESERVE_BYTES + RESERVE_BYTES / 2
				? RESERVE_BYTES
				: SMALL_RESERVE_BYTES;
		if (!reserve_add_locked(pool, size_bytes))
			break;
		floor_bytes -= size_bytes;
	}
}

uint64_t
reserve_release_one_locked(struct pool *pool)
{
	struct reserve *reserve = pool->floor.reserves;
	struct context_guard guard;
	if (!reserve || context_enter(&guard, NULL) != CUDA_SUCCESS)
		return 0;
	uint64_t size_bytes = reserve->size_bytes;
	if (vmm_release(reserve->handle))
		budget_release(pool->budget, size_bytes);
	context_leave(&guard);
	pool->floor.reserves = reserve->next;
	pool->floor.reserve_bytes -= size_bytes;
	pool->arenas[ARENA_VMM].held_bytes -= size_bytes;
	free(reserve);
	return size_bytes;
}
