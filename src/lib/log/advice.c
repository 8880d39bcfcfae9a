#include "log/advice.h"

#include <string.h>

#include "base/units.h"
#include "common/config.h"

/* Fewer moves than this are a job's start, whatever their size. */
#define CHURN_LEAST_MOVES 10

bool
paging_keeps_moving(const struct pool_stats *pool)
{
	const struct paging_counts *counts = &pool->paging;
	return counts->moves >= CHURN_LEAST_MOVES &&
	       counts->moved_bytes >= pool->peak_held_bytes / 2 &&
	       counts->last_move_traffic >= pool->tensors.traffic / 2;
}

const char *
refusal_cause_name(enum refusal_cause cause)
{
	static const char *const names[] = {"cap", "card_full", "fragmentation",
					    "group"};
	return names[cause];
}

/* For a request that would have fitted in what a framework holds free. */
static const char *
cache_advice(const struct refusal *refusal, enum framework holder)
{
	const struct framework_stats *stats = &refusal->frameworks[holder];
	if (stats->is_paged)
		return "the free memory shares pages with tensors, or is kept for CUDA graphs or other processes; raise POOL_LIMIT or POOL_FRACTION, or use a smaller batch";
	bool is_elastic = settings.growth_mode == GROWTH_ELASTIC;
	/* These remedies keep tensor IPC, snapshots and graphs. */
	if (holder == FRAMEWORK_PYTORCH && refusal->framework == holder) {
		if (strcmp(stats->allocator, ALLOCATOR_EXPANDABLE) == 0)
			return "GROWTH_MODE=elastic with PYTORCH_ALLOC_CONF unset, which packs tensors into smaller pages";
		return is_elastic
			       ? "PYTORCH_ALLOC_CONF=expandable_segments:True, since PyTorch's cache is not paged"
			       : "GROWTH_MODE=elastic, which lets any tensor use PyTorch's free memory; or else PYTORCH_ALLOC_CONF=expandable_segments:True";
	}
	if (!is_elastic && holder != FRAMEWORK_CUPY &&
	    holder != FRAMEWORK_PADDLE)
		return "GROWTH_MODE=elastic, which makes the framework's free memory available to any request";
	return "empty the framework's cache before this request";
}

static const char *
framework_advice(const struct refusal *refusal)
{
	if (refusal->is_frameworks_limit &&
	    refusal->framework == FRAMEWORK_TENSORFLOW)
		return "raise TensorFlow's own limit: the job's memory_limit, or its per_process_gpu_memory_fraction, which is a share of the cap";
	if (refusal->is_frameworks_limit && refusal->framework == FRAMEWORK_JAX)
		return "raise JAX's own limit: XLA_CLIENT_MEM_FRACTION or XLA_PYTHON_CLIENT_MEM_FRACTION, which is a share of the cap and 0.75 by default";
	if (refusal->is_frameworks_limit)
		return "raise the job's torch.cuda.set_per_process_memory_fraction(), which is a share of the cap";
	if (refusal->is_in_capture)
		return NULL;
	uint64_t unheld_bytes = min_u64(
		refusal->card_free_bytes,
		sub_saturating(refusal->cap_bytes, refusal->pool.held_bytes));
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++) {
		uint64_t cached_bytes =
			framework_cached_bytes(&refusal->frameworks[i]);
		/* PyTorch's own errors have exact figures, and so a cause. */
		bool would_fit =
			i == FRAMEWORK_PYTORCH && refusal->framework == i
				? refusal->cause == CAUSE_FRAGMENTATION
				: cached_bytes + unheld_bytes >=
					  refusal->requested_bytes;
		if (cached_bytes > 0 && would_fit)
			return cache_advice(refusal, i);
	}
	return NULL;
}

const char *
refusal_advice(const struct refusal *refusal)
{
	const char *advice = framework_advice(refusal);
	if (advice)
		return advice;
	if (refusal->cause == CAUSE_CAP)
		return "raise POOL_LIMIT or POOL_FRACTION";
	if (refusal->cause == CAUSE_GROUP)
		return "raise POOL_GROUP_LIMIT, or run fewer members on this card";
	if (refusal->cause == CAUSE_FRAGMENTATION)
		return refusal->is_in_capture
			       ? "freed memory is out of reach during a stream capture; raise POOL_LIMIT or POOL_FRACTION, or free before capturing"
			       : "the free memory shares pages with live blocks; raise POOL_LIMIT or POOL_FRACTION by the stranded amount";
	if (refusal->requested_bytes + refusal->pool.live_bytes >
		    refusal->total_bytes ||
	    refusal->requested_bytes > refusal->total_bytes)
		return "the job needs more than the whole card; use a smaller batch or a larger card";
	return "set POOL_FRACTION on the card's other jobs, or claim memory early with GROWTH_MODE=fixed";
}
