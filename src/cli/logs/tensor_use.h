/* tensor_use.h: a device's tensors and caches, over all its frameworks. */
#pragma once

#include "base/units.h"
#include "cli/logs/stats.h"

struct tensor_use {
	bool is_seen; /* Some framework counts its tensors. Else all is 0. */
	uint64_t tensor_bytes;
	uint64_t cached_bytes; /* Free in the caches. */
	/* Sums of peaks, which need not have coincided. */
	uint64_t peak_tensor_bytes;
	uint64_t peak_cache_bytes; /* With the tensors in them. */
};

static inline struct tensor_use
tensor_use_of(const struct device_stats *stats)
{
	struct tensor_use use = {0};
	for (int i = 0; i < stats->framework_count; i++) {
		const struct framework_stats *each = &stats->frameworks[i];
		if (!each->has_live && each->peak_live_bytes == 0)
			continue;
		use.is_seen = true;
		use.tensor_bytes += each->live_bytes;
		use.peak_tensor_bytes += each->peak_live_bytes;
		if (!each->has_cache)
			continue;
		use.cached_bytes +=
			sub_saturating(each->held_bytes, each->live_bytes);
		use.peak_cache_bytes += each->peak_held_bytes;
	}
	return use;
}
