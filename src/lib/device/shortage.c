#include "device/shortage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "common/config.h"
#include "driver/nvml.h"
#include "log/state_file.h"

/* A flood of refusals looks at the neighbours only this often. */
#define NEIGHBOUR_KEPT_MS 1000

/* No card has this much, and sums of it do not overflow. */
#define MOST_REQUEST_BYTES (UINT64_C(1) << 60)

struct advice_job
shortage_job(const struct device *device, const struct pool_stats *pool)
{
	return (struct advice_job){
		.growth_mode = settings.growth_mode,
		.framework_mode = settings.framework,
		.backing = settings.backing,
		.free_mode = settings.free_mode,
		.can_map = device->can_map,
		.maps_plain = device->plain_arena == ARENA_VMM,
		.maps_ordered = device->pools_ordered,
		.page_bytes = pool->vmm_page_bytes,
		.total_bytes = device->budget.total_bytes,
		.cap_bytes = device->budget.cap_bytes,
		.floor_bytes = device->floor_bytes,
	};
}

/* JAX refuses to start if both are set. */
static const char *
jax_variable(void)
{
	const char *older = getenv("XLA_PYTHON_CLIENT_MEM_FRACTION");
	return older && *older ? "XLA_PYTHON_CLIENT_MEM_FRACTION"
			       : "XLA_CLIENT_MEM_FRACTION";
}

static void
add_limits(struct advice_shortage *shortage, const struct device *device)
{
	uint64_t total_bytes = device->budget.total_bytes;
	shortage->limit_bytes =
		options_limit_bytes(&settings.limit, device->ordinal);
	if (*settings.group)
		shortage->group_limit_bytes = options_limit_bytes(
			&settings.group_limit, device->ordinal);

	/* A cap that no limit explains is a fraction, if only by default. */
	uint64_t cap_bytes = device->budget.cap_bytes;
	bool is_by_limit = cap_bytes == shortage->limit_bytes ||
			   cap_bytes == shortage->group_limit_bytes;
	shortage->fraction_bytes =
		!is_by_limit ? cap_bytes
		: settings.fraction > 0
			? (uint64_t)(settings.fraction * (double)total_bytes)
			: total_bytes;
}

struct advice_shortage
shortage_of(struct device *device, const struct refusal *refusal,
	    const struct pool_stats *pool, uint64_t spare_bytes)
{
	const struct budget *budget = &device->budget;
	enum framework fullest = frameworks_fullest(refusal->frameworks);
	struct advice_shortage shortage = {
		.job = shortage_job(device, pool),
		.group_other_bytes = refusal->group_other_bytes,
		.other_bytes = refusal->other_bytes,
		.stranded_bytes = refusal->pool.stranded_bytes,
		.driver_pool_bytes =
			sub_saturating(spare_bytes, refusal->pool.free_bytes),
		.is_asked_by_cache = fullest == refusal->framework,
		.is_in_capture = refusal->is_in_capture,
		.leak_line = refusal->lines.leak_line,
	};
	add_limits(&shortage, device);
	if (fullest != FRAMEWORK_NONE)
		shortage.cache =
			framework_cache_now(&refusal->frameworks[fullest]);
	if (refusal->is_frameworks_limit)
		shortage.limited_framework =
			framework_names[refusal->framework];
	if (refusal->is_frameworks_limit && refusal->framework == FRAMEWORK_JAX)
		shortage.jax_variable = jax_variable();

	uint64_t request_bytes =
		min_u64(refusal->requested_bytes, MOST_REQUEST_BYTES);
	uint64_t unusable_bytes = refusal->pool.free_bytes;
	if (!refusal->is_in_capture)
		unusable_bytes = refusal->pool.stranded_bytes;
	uint64_t wasted_bytes = unusable_bytes + shortage.driver_pool_bytes +
				frameworks_cached_bytes(refusal->frameworks);
	shortage.unchanged_bytes =
		sub_saturating(refusal->pool.held_bytes + unusable_bytes,
			       budget->managed_bytes +
				       refusal->pool.free_bytes) +
		budget->overhead_bytes + request_bytes;
	shortage.needed_bytes =
		max_u64(sub_saturating(shortage.unchanged_bytes, wasted_bytes),
			request_bytes);

	/* Outside a framework, the caller's own retries may set the peak. */
	if (refusal->framework != FRAMEWORK_NONE) {
		const struct framework_stats *asker =
			&refusal->frameworks[refusal->framework];
		shortage.is_new_peak = framework_cached_bytes(asker) > 0 &&
				       asker->now.live_bytes + request_bytes >
					       asker->peak_live_bytes;
	}
	return shortage;
}

/* One that can be made to give memory up comes before one that uses it. */
struct choice {
	struct advice_neighbour most_spare;
	struct advice_neighbour most_held;
	bool wants_member;
};

static void
consider(const struct advice_neighbour *neighbour, void *context)
{
	struct choice *choice = context;
	if (choice->wants_member && !neighbour->is_member)
		return;
	if (*neighbour->cure.text &&
	    neighbour->spare_bytes > choice->most_spare.spare_bytes)
		choice->most_spare = *neighbour;
	if (neighbour->held_bytes > choice->most_held.held_bytes)
		choice->most_held = *neighbour;
}

static bool
read_command(struct advice_neighbour *neighbour)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/cmdline", neighbour->pid);
	int descriptor = open(path, O_RDONLY | O_CLOEXEC);
	if (descriptor < 0)
		return false;
	ssize_t length = read(descriptor, neighbour->command,
			      sizeof(neighbour->command) - 1);
	close(descriptor);
	for (ssize_t i = 0; i < length - 1; i++)
		if (!neighbour->command[i])
			neighbour->command[i] = ' ';
	return length > 0;
}

/* NVML also knows the jobs of other users, and those without vrampool. */
static void
consider_largest_of_nvml(const struct device *device, struct choice *choice)
{
	struct nvml_process largest;
	if (choice->wants_member || !nvml_largest_other(device->uuid, &largest))
		return;
	struct advice_neighbour other = {.pid = (int)largest.pid,
					 .held_bytes = largest.used_bytes};
	if (other.pid != choice->most_held.pid && read_command(&other))
		consider(&other, choice);
}

static struct advice_neighbour
find_neighbour(const struct device *device,
	       const struct advice_shortage *shortage)
{
	uint64_t card_room_bytes = sub_saturating(shortage->job.total_bytes,
						  shortage->other_bytes);
	struct choice choice = {
		.wants_member = shortage->group_other_bytes > 0 &&
				shortage->unchanged_bytes <= card_room_bytes};
	state_find_neighbours(device->uuid, consider, &choice);
	if (choice.most_spare.pid &&
	    choice.most_spare.spare_bytes + card_room_bytes >=
		    shortage->needed_bytes)
		return choice.most_spare;
	consider_largest_of_nvml(device, &choice);
	return choice.most_held;
}

struct advice
shortage_advise(struct device *device, struct advice_shortage *shortage)
{
	if (!advice_wants_neighbour(shortage))
		return advice_for_shortage(shortage);

	struct refusal_burst *burst = &device->burst;
	mutex_lock(&burst->lock);
	bool is_known = clock_now_ms() < burst->neighbour_until_ms &&
			burst->neighbour_other_bytes == shortage->other_bytes;
	shortage->neighbour = burst->neighbour;
	mutex_unlock(&burst->lock);
	if (!is_known) {
		shortage->neighbour = find_neighbour(device, shortage);
		mutex_lock(&burst->lock);
		burst->neighbour = shortage->neighbour;
		burst->neighbour_other_bytes = shortage->other_bytes;
		burst->neighbour_until_ms = clock_now_ms() + NEIGHBOUR_KEPT_MS;
		mutex_unlock(&burst->lock);
	}
	return advice_for_shortage(shortage);
}
