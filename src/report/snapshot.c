#include "report/snapshot.h"

#include "base/units.h"

const char *
refusal_cause_name(enum refusal_cause cause)
{
	static const char *const names[] = {"cap", "card_full", "fragmentation",
					    "group"};
	return names[cause];
}

const char *
refusal_advice(const struct refusal *refusal)
{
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

bool
snapshot_is_severe(const struct device_snapshot *snapshot)
{
	const struct pool_moment *worst = &snapshot->pool.at_peak_fragmentation;
	return worst->fragmentation_percent > 70 &&
	       worst->stranded_bytes >=
		       max_u64(64 * MIB, snapshot->cap_bytes / 20);
}
