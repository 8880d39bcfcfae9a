#include "device/shortage.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/parse.h"
#include "budget/cap.h"
#include "common/config.h"
#include "driver/nvml.h"
#include "log/state_file.h"

/* A flood of refusals looks at the neighbours only this often. */
#define NEIGHBOURS_KEPT_MS 1000
#define CHANGED_NEIGHBOURS_KEPT_MS 100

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
	const char *name = "XLA_PYTHON_CLIENT_MEM_FRACTION";
	const char *text = getenv(name);
	if (!text || !*text) {
		name = "XLA_CLIENT_MEM_FRACTION";
		text = getenv(name);
	}
	double fraction = 0;
	return text && parse_fraction(text, &fraction) && fraction >= 1 ? NULL
									: name;
}

void
shortage_describe(struct device *device, const struct refusal *refusal,
		  const struct pool_stats *pool, uint64_t spare_bytes,
		  struct advice_shortage *shortage)
{
	const struct budget *budget = &device->budget;
	enum framework fullest = frameworks_fullest(refusal->frameworks);
	if (fullest == FRAMEWORK_NONE)
		fullest = refusal->framework;
	*shortage = (struct advice_shortage){
		.job = shortage_job(device, pool),
		.options = &settings,
		.device = device->ordinal,
		.pid = getpid(),
		.commanded_bytes =
			cap_is_commanded(device->ordinal)
				? cap_limit_bytes(device->ordinal,
						  budget->total_bytes)
				: 0,
		.allowed_bytes = min_u64(budget->cap_bytes,
					 budget_allowance_bytes(budget) +
						 budget->overhead_bytes),
		.group_other_bytes = refusal->group_other_bytes,
		.other_bytes = refusal->other_bytes,
		.is_context_known = budget->is_overhead_known,
		.driver_pool_bytes =
			sub_saturating(spare_bytes, refusal->pool.free_bytes),
		.is_asked_by_cache = fullest == refusal->framework,
		.is_in_capture = refusal->is_in_capture,
		.is_own_limit = refusal->is_frameworks_limit,
		.leak_line = refusal->lines.leak_line,
	};
	for (int i = 0; i < LINES_GROWING_SHOWN; i++)
		shortage->leaked_bytes += refusal->lines.growing[i].live_bytes;
	if (fullest != FRAMEWORK_NONE)
		shortage->cache =
			framework_cache_now(&refusal->frameworks[fullest]);
	if (refusal->framework == FRAMEWORK_JAX)
		shortage->jax_variable = jax_variable();

	uint64_t request_bytes =
		min_u64(refusal->requested_bytes, MOST_REQUEST_BYTES);
	uint64_t unusable_bytes = refusal->pool.free_bytes;
	if (!refusal->is_in_capture)
		unusable_bytes = refusal->pool.stranded_bytes;
	shortage->stranded_bytes = unusable_bytes;
	uint64_t wasted_bytes = unusable_bytes + shortage->driver_pool_bytes +
				frameworks_cached_bytes(refusal->frameworks);
	shortage->unchanged_bytes =
		sub_saturating(refusal->pool.held_bytes +
				       refusal->spilled_bytes + unusable_bytes,
			       budget->managed_bytes +
				       refusal->pool.free_bytes) +
		budget->overhead_bytes + request_bytes;
	shortage->needed_bytes =
		max_u64(sub_saturating(shortage->unchanged_bytes, wasted_bytes),
			request_bytes);

	/* Outside a framework, the caller's own retries may set the peak. */
	if (refusal->framework != FRAMEWORK_NONE) {
		const struct framework_stats *asker =
			&refusal->frameworks[refusal->framework];
		shortage->asker = framework_names[refusal->framework];
		shortage->has_own_limit =
			refusal->framework == FRAMEWORK_TENSORFLOW &&
			(refusal->is_frameworks_limit ||
			 (asker->limit_bytes > 0 &&
			  asker->limit_bytes < shortage->needed_bytes));
		shortage->is_new_peak = framework_cached_bytes(asker) > 0 &&
					asker->now.live_bytes + request_bytes >
						asker->peak_live_bytes;
	}
}

static void
consider(const struct advice_neighbour *neighbour, void *context)
{
	advice_add_neighbour(context, neighbour);
}

/* Its arguments are ended by spaces. `text` must be all zeroes. */
static void
read_process_file(int pid, const char *name, char *text, size_t size_bytes)
{
	char path[48];
	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	int descriptor = open(path, O_RDONLY | O_CLOEXEC);
	if (descriptor < 0)
		return;
	ssize_t length = read(descriptor, text, size_bytes - 1);
	close(descriptor);
	for (ssize_t i = 0; i < length - 1; i++)
		if (!text[i])
			text[i] = ' ';
}

/* The arguments of a process that is stuck in the kernel may never come. */
static void
read_command(struct advice_neighbour *neighbour)
{
	char status[64] = "";
	read_process_file(neighbour->pid, "stat", status, sizeof(status));
	const char *name = strchr(status, '('), *end = strrchr(status, ')');
	if (end && strncmp(end, ") D", 3) != 0)
		read_process_file(neighbour->pid, "cmdline", neighbour->command,
				  sizeof(neighbour->command));
	if (!*neighbour->command)
		snprintf(neighbour->command, sizeof(neighbour->command), "%.*s",
			 name && end > name ? (int)(end - name - 1) : INT_MAX,
			 name && end > name ? name + 1 : "command unknown");
}

/* NVML also knows the jobs of other users, and those without vrampool. */
void
shortage_find_neighbours(const struct device *device,
			 struct advice_neighbours *all)
{
	state_find_neighbours(device->uuid, consider, all);
	if (all->are_members)
		return;
	/* It is loaded to measure the context, so a new process may lack it. */
	if (nvml_is_expected)
		nvml_await();
	struct nvml_process largest[ADVICE_NEIGHBOUR_LIMIT];
	int count = nvml_largest_others(device->uuid, largest,
					ADVICE_NEIGHBOUR_LIMIT);
	for (int i = 0; i < count; i++) {
		struct advice_neighbour other = {.pid = (int)largest[i].pid,
						 .held_bytes =
							 largest[i].used_bytes};
		read_command(&other);
		advice_add_neighbour(all, &other);
	}
}

static bool
is_current_locked(const struct refusal_burst *burst,
		  const struct advice_shortage *shortage, bool wants_member)
{
	uint64_t kept_ms =
		burst->neighbours_other_bytes == shortage->other_bytes
			? NEIGHBOURS_KEPT_MS
			: CHANGED_NEIGHBOURS_KEPT_MS;
	return burst->neighbours_found_ms > 0 &&
	       burst->neighbours.are_members == wants_member &&
	       clock_now_ms() - burst->neighbours_found_ms < kept_ms;
}

/* Its frame and that of the advice are large, and must not add up. */
__attribute__((noinline)) static void
add_neighbours(struct device *device, struct advice_shortage *shortage)
{
	struct refusal_burst *burst = &device->burst;
	bool wants_member = advice_wants_member(shortage);
	mutex_lock(&burst->lock);
	bool is_known = is_current_locked(burst, shortage, wants_member);
	if (is_known)
		shortage->neighbours = burst->neighbours;
	mutex_unlock(&burst->lock);
	if (!is_known) {
		shortage->neighbours.are_members = wants_member;
		/* The job's call was no cancellation point without us. */
		int state;
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
		shortage_find_neighbours(device, &shortage->neighbours);
		pthread_setcancelstate(state, NULL);
		mutex_lock(&burst->lock);
		burst->neighbours = shortage->neighbours;
		burst->neighbours_other_bytes = shortage->other_bytes;
		burst->neighbours_found_ms = clock_now_ms();
		mutex_unlock(&burst->lock);
	}
}

void
shortage_advise(struct device *device, struct advice_shortage *shortage,
		struct advice *advice)
{
	if (advice_wants_neighbour(shortage))
		add_neighbours(device, shortage);
	*advice = advice_for_shortage(shortage);
}
