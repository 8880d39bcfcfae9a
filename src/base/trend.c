#include "base/trend.h"

#define WINDOWS 6

static struct trough
lower(struct trough a, struct trough b)
{
	return b.bytes < a.bytes ? b : a;
}

void
trend_add(struct trend *trend, double at_seconds, uint64_t bytes)
{
	if (trend->samples >> trend->doublings == TREND_SPANS) {
		for (int i = 0; i < TREND_SPANS; i += 2)
			trend->spans[i / 2] =
				lower(trend->spans[i], trend->spans[i + 1]);
		trend->doublings++;
	}

	struct trough sample = {bytes, at_seconds};
	struct trough *span = &trend->spans[trend->samples >> trend->doublings];
	bool is_new = trend->samples % (UINT64_C(1) << trend->doublings) == 0;
	*span = is_new ? sample : lower(*span, sample);
	trend->samples++;
}

uint64_t
trend_span_room(const struct trend *trend)
{
	uint64_t length = UINT64_C(1) << trend->doublings;
	return length - trend->samples % length;
}

void
trend_fill_span(struct trend *trend, double at_seconds, uint64_t bytes)
{
	uint64_t room = trend_span_room(trend);
	trend_add(trend, at_seconds, bytes);
	trend->samples += room - 1;
}

uint64_t
trend_latest_bytes(const struct trend *trend)
{
	return trend->spans[(trend->samples - 1) >> trend->doublings].bytes;
}

/* A job that has freed nearly everything may be slow to exit. */
static int
spans_in_use(const struct trend *trend)
{
	int all = (int)(trend->samples >> trend->doublings);
	uint64_t highest_bytes = 0;
	for (int i = 0; i < all; i++)
		highest_bytes = max_u64(highest_bytes, trend->spans[i].bytes);

	int spans = all;
	while (spans > all / 2 && spans > TREND_MIN_SAMPLES &&
	       trend->spans[spans - 1].bytes < highest_bytes / 8)
		spans--;
	return spans;
}

/* Where teardown begins: after the highest trough of the last quarter. */
static int
end_of_work(const struct trend *trend, int spans)
{
	int last = spans - 1;
	for (int i = last; i >= spans - spans / 4 - 1; i--) {
		if (trend->spans[i].bytes > trend->spans[last].bytes)
			last = i;
	}
	return last + 1;
}

bool
trend_climbs_by(const struct trend *trend, uint64_t least_bytes,
		struct growth *growth)
{
	if (trend->samples < TREND_MIN_SAMPLES)
		return false;

	/* Every job grows while it loads, so the first quarter is left out. */
	int spans = spans_in_use(trend);
	int first = spans / 4;
	int length = end_of_work(trend, spans) - first;
	struct trough troughs[WINDOWS];
	for (int window = 0; window < WINDOWS; window++) {
		int from = first + length * window / WINDOWS;
		int to = first + length * (window + 1) / WINDOWS;
		troughs[window] = trend->spans[from];
		for (int i = from + 1; i < to; i++)
			troughs[window] =
				lower(troughs[window], trend->spans[i]);
	}

	*growth = (struct growth){troughs[0].bytes, troughs[WINDOWS - 1].bytes,
				  troughs[WINDOWS - 1].at_seconds -
					  troughs[0].at_seconds};
	uint64_t total_bytes =
		sub_saturating(growth->to_bytes, growth->from_bytes);
	if (total_bytes < max_u64(least_bytes, growth->from_bytes / 100) ||
	    growth->seconds <= 0)
		return false;

	/* A step up, or a curve that levels off, is no leak. */
	uint64_t least_step_bytes = total_bytes / (WINDOWS - 1) / 4;
	for (int i = 1; i < WINDOWS; i++) {
		if (sub_saturating(troughs[i].bytes, troughs[i - 1].bytes) <
		    least_step_bytes)
			return false;
	}
	return true;
}
