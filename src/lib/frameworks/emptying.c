#include "frameworks/emptying.h"

#include "common/config.h"
#include "common/delay.h"
#include "device/supply.h"
#include "driver/capture.h"
#include "driver/fence.h"
#include "frameworks/adapter.h"
#include "frameworks/sampler.h"

/* Less than this is not worth a warning. */
#define NOTABLE_BYTES (64 * MIB)

void
emptying_read(struct device *device,
	      struct framework_stats stats[FRAMEWORK_COUNT])
{
	struct pool_stats pool;
	pool_sample_stats(device->pool, false, &pool);
	frameworks_read(&device->frameworks, &pool, stats);
}

static uint64_t
whole_free_bytes(enum framework framework, const struct framework_stats *stats)
{
	if (!sampler_has_empty_call(framework) || stats->is_paged)
		return 0;
	uint64_t free_bytes = framework_cached_bytes(stats);
	return stats->now.stranded_bytes == STAT_UNKNOWN
		       ? free_bytes
		       : sub_saturating(free_bytes, stats->now.stranded_bytes);
}

static const char *
danger_of(enum framework framework)
{
	/* A graph's replays use memory without any sign of traffic. */
	if (capture_has_happened())
		return "the job has made a CUDA graph";
	if (!fence_covers_contexts())
		return "a driver before CUDA 12.5 cannot say whether the GPU is idle";
	if (framework == FRAMEWORK_PYTORCH && pytorch_has_user_pools())
		return "the job has made a MemPool or a graph pool";
	return NULL;
}

uint64_t
emptying_gain_bytes(enum framework framework,
		    const struct framework_stats *stats)
{
	uint64_t bytes = whole_free_bytes(framework, stats);
	return bytes > 0 && !danger_of(framework) ? bytes : 0;
}

const char *
emptying_obstacle(enum framework framework, const struct framework_stats *stats)
{
	if (!sampler_has_empty_call(framework))
		return "it has no call that empties it";
	return whole_free_bytes(framework, stats) == 0
		       ? "it lies in segments that also hold tensors"
		       : danger_of(framework);
}

bool
emptying_suits_idle(enum framework framework)
{
	if (settings.framework == MODE_IGNORE)
		return false;
	if (settings.reclaim_ms != RECLAIM_UNSET)
		return settings.reclaim_ms >= 0;
	return framework == FRAMEWORK_PYTORCH &&
	       (settings.growth_mode == GROWTH_AUTO ||
		settings.growth_mode == GROWTH_ELASTIC);
}

static uint64_t
least_quiet_ms(void)
{
	uint64_t quiet_ms = UINT64_MAX;
	DEVICE_FOR_EACH (device)
		if (device->frameworks.users)
			quiet_ms = min_u64(
				quiet_ms,
				frameworks_quiet_ms(&device->frameworks));
	return quiet_ms;
}

/* PyTorch empties all its devices at once, and a free waits for peers too. */
bool
emptying_finds_no_work(void)
{
	DEVICE_FOR_EACH (device)
		if (!sampler_device_is_idle(&device->frameworks))
			return false;
	return true;
}

bool
emptying_finds_idle(uint64_t quiet_ms)
{
	return least_quiet_ms() >= quiet_ms && emptying_finds_no_work();
}

/* Emptying changes the later layout, which can tip a tight job over. */
static const char *
tightness_of_pytorch(void)
{
	DEVICE_FOR_EACH (device) {
		struct framework_stats all[FRAMEWORK_COUNT];
		emptying_read(device, all);
		const struct framework_stats *stats = &all[FRAMEWORK_PYTORCH];
		if (stats->traffic == 0)
			continue;
		if (device->frameworks.refused >> FRAMEWORK_PYTORCH & 1)
			return "the job is tight: PyTorch has had to flush its cache";
		struct supply supply = supply_measure(device, NULL);
		if (stats->peak_live_bytes >=
		    (stats->now.held_bytes + supply.spare_bytes +
		     supply_unheld_bytes(&supply)) /
			    3 * 2)
			return "the job is tight: its tensors have needed over two thirds of what it can get";
	}
	return NULL;
}

/* All the caches that the settings cover, on all devices. */
struct caches {
	uint64_t held_bytes;
	uint64_t reclaimed_bytes;
	uint64_t gain_bytes;    /* Of the frameworks other than PyTorch. */
	uint64_t pytorch_bytes; /* In its wholly free segments. */
	uint64_t notable_bytes; /* All that is free in its cache. */
};

static struct caches
read_caches(void)
{
	struct caches caches = {0};
	DEVICE_FOR_EACH (device) {
		struct framework_stats stats[FRAMEWORK_COUNT];
		emptying_read(device, stats);
		for (enum framework i = 0; i < FRAMEWORK_COUNT; i++) {
			if (!stats[i].name || stats[i].is_paged ||
			    !emptying_suits_idle(i))
				continue;
			caches.held_bytes += stats[i].now.held_bytes;
			caches.reclaimed_bytes += stats[i].reclaimed_bytes;
			if (i != FRAMEWORK_PYTORCH) {
				caches.gain_bytes +=
					emptying_gain_bytes(i, &stats[i]);
				continue;
			}
			caches.pytorch_bytes += whole_free_bytes(i, &stats[i]);
			caches.notable_bytes +=
				framework_cached_bytes(&stats[i]);
		}
	}
	return caches;
}

static bool
may_empty_pytorch(const struct caches *caches, bool has_python)
{
	const char *obstacle = has_python ? danger_of(FRAMEWORK_PYTORCH)
					  : "the job does not run Python";
	if (!obstacle && settings.reclaim_ms == RECLAIM_UNSET)
		obstacle = tightness_of_pytorch();
	if (!obstacle && caches->pytorch_bytes == 0)
		obstacle = "it lies in segments that also hold tensors";
	if (obstacle && caches->notable_bytes >= NOTABLE_BYTES &&
	    settings.growth_mode != GROWTH_ELASTIC)
		WARN_ONCE(
			"PyTorch keeps %s free in its cache at idle, because %s; GROWTH_MODE=elastic would give it back",
			units_bytes(caches->notable_bytes).text, obstacle);
	return !obstacle;
}

bool
emptying_is_due(bool has_python, bool is_for_neighbour, uint64_t *quiet_ms)
{
	static struct delay delay;
	static uint64_t seen_reclaimed_bytes;
	if (!emptying_suits_idle(FRAMEWORK_PYTORCH))
		return false;
	struct caches caches = read_caches();
	uint64_t was_quiet_ms = least_quiet_ms();
	if (caches.reclaimed_bytes > seen_reclaimed_bytes)
		delay_note_release(&delay, was_quiet_ms,
				   caches.reclaimed_bytes -
					   seen_reclaimed_bytes,
				   caches.held_bytes);
	seen_reclaimed_bytes = caches.reclaimed_bytes;
	delay_observe(&delay, caches.held_bytes, was_quiet_ms);

	*quiet_ms = is_for_neighbour ? delay_short_ms(&(struct delay){0})
				     : delay_idle_ms(&delay);
	if (was_quiet_ms < *quiet_ms || *quiet_ms == DELAY_NEVER)
		return false;
	bool has_gain = caches.gain_bytes > 0 ||
			((caches.pytorch_bytes > 0 ||
			  caches.notable_bytes >= NOTABLE_BYTES) &&
			 may_empty_pytorch(&caches, has_python));
	return has_gain && emptying_finds_idle(*quiet_ms);
}
