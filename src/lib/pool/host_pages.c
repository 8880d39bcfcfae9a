#include "pool/host_pages.h"

#include "base/message.h"
#include "budget/host_memory.h"

static uint64_t
allowed_bytes(const struct pool *pool)
{
	return sub_saturating(pool->spill.limit_bytes,
			      pool->budget->spilled_bytes);
}

uint64_t
host_pages_room_bytes(struct pool *pool)
{
	uint64_t bytes = allowed_bytes(pool);
	return bytes > 0 ? round_down(min_u64(bytes, host_memory_room_bytes()),
				      pool_page_bytes(pool))
			 : 0;
}

static bool
take_host_memory(struct pool *pool, uint64_t bytes)
{
	const char *obstacle = host_memory_take(bytes);
	if (obstacle && !atomic_exchange(&pool->spill.has_named_obstacle, true))
		message(LEVEL_WARN, "device %d cannot spill %s, because %s",
			pool->device, units_bytes(bytes).text, obstacle);
	return !obstacle;
}

void
host_pages_explain(struct pool *pool, uint64_t bytes)
{
	if (bytes <= allowed_bytes(pool) && take_host_memory(pool, bytes))
		host_memory_give(bytes);
}

static bool
reserve(struct pool *pool, uint64_t bytes)
{
	_Atomic uint64_t *spilled_bytes = &pool->budget->spilled_bytes;
	uint64_t before = *spilled_bytes;
	do {
		if (bytes > sub_saturating(pool->spill.limit_bytes, before))
			return false;
	} while (!atomic_compare_exchange_weak(spilled_bytes, &before,
					       before + bytes));
	if (take_host_memory(pool, bytes))
		return true;
	*spilled_bytes -= bytes;
	return false;
}

/* A driver that has never given one, as in some containers, never will. */
static void
note_refusal(struct pool *pool, CUresult result)
{
	bool is_final =
		result != CUDA_ERROR_OUT_OF_MEMORY && pool->spill.count == 0;
	if (is_final ? atomic_exchange(&pool->spill.limit_bytes, 0) > 0
		     : !atomic_exchange(&pool->spill.has_named_obstacle, true))
		message(LEVEL_WARN,
			"device %d %s, because the driver answered %s when asked for a page of host memory",
			pool->device,
			is_final ? "does not spill" : "could not spill",
			driver_error_name(result));
}

CUresult
host_pages_create(struct pool *pool, CUmemGenericAllocationHandle *entries,
		  uint64_t count)
{
	uint64_t page_bytes = pool_page_bytes(pool);
	if (count > 0 && !reserve(pool, count * page_bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;
	for (uint64_t i = 0; i < count; i++) {
		CUresult result =
			vmm_create_on_host(&pool->pages.vmm, &entries[i]);
		if (result == CUDA_SUCCESS)
			continue;
		pool->budget->spilled_bytes -= (count - i) * page_bytes;
		host_memory_give((count - i) * page_bytes);
		while (i-- > 0)
			host_page_release(pool, entries[i]);
		note_refusal(pool, result);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	return CUDA_SUCCESS;
}

void
host_pages_note_use(struct pool *pool)
{
	struct budget *budget = pool->budget;
	uint64_t bytes = budget->spilled_bytes;
	budget_note_spill(budget);
	if (pool->spill.count++ == 0)
		message(LEVEL_WARN,
			"device %d has no more room for this job, so %s of its memory has spilled to the host, where it is much slower; POOL_SPILL allows %s%s",
			pool->device, units_bytes(bytes).text,
			units_bytes(pool->spill.limit_bytes).text,
			pool->spill.is_checked
				? ""
				: "; run vrampool doctor to check that kernels can use host pages on this card");
}

/* One that the driver keeps still counts against the host's limits. */
void
host_page_release(struct pool *pool, CUmemGenericAllocationHandle entry)
{
	if (vmm_release(entry))
		host_memory_give(pool_page_bytes(pool));
	pool->budget->spilled_bytes -= pool_page_bytes(pool);
}
