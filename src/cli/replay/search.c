#include "cli/replay/search.h"

uint64_t
search_smallest(uint64_t least_bytes, uint64_t most_bytes,
		enum search_verdict (*try_size)(uint64_t size_bytes,
						void *context),
		void *context)
{
	/* These count steps. `fitting` is 0 until something has fitted. */
	uint64_t most = most_bytes / SEARCH_STEP_BYTES;
	uint64_t failing = sub_saturating(least_bytes, 1) / SEARCH_STEP_BYTES;
	uint64_t fitting = 0;
	/* A good pool needs under 1% more, so climb from below, by doubling. */
	uint64_t stride = failing / 512 + 1;

	if (most == 0)
		return 0;
	/* Even a hopeless search makes one try, which shows where it fails. */
	failing = min_u64(failing, most - 1);
	while (fitting ? fitting - failing > 1 : failing < most) {
		uint64_t next = fitting ? failing + (fitting - failing) / 2
					: min_u64(failing + stride, most);
		enum search_verdict verdict =
			try_size(next * SEARCH_STEP_BYTES, context);

		if (verdict == SEARCH_STOP)
			return 0;
		if (verdict == SEARCH_FITS)
			fitting = next;
		else
			failing = next;
		stride *= 2;
	}
	return fitting * SEARCH_STEP_BYTES;
}
