#include "cli/logs/history.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "cli/util/cli.h"

/* Each source works out a process's start for itself. */
#define SAME_START_MS 2000

#define MAX_SERIES (STATS_MAX_HOLDERS + STATS_MAX_FRAMEWORKS)

const char *const ending_names[] = {
	[ENDING_UNKNOWN] = "unknown",
	[ENDING_RUNNING] = "running",
	[ENDING_KILLED] = "killed",
	[ENDING_EXITED] = "exited",
};

const char *
history_state_name(const struct process *process)
{
	return process->ending == ENDING_RUNNING &&
			       process->sleep.state != STATE_AWAKE
		       ? sleep_state_names[process->sleep.state]
		       : ending_names[process->ending];
}

static uint64_t
key_of(const struct origin *origin)
{
	uint64_t key = origin->pid ^ (uint64_t)origin->rank << 32;
	for (const char *c = origin->host; *c; c++)
		key = key * 31 + (unsigned char)*c;
	return key;
}

static bool
has_same_identity(const struct process *process, const struct origin *origin)
{
	return process->origin.pid == origin->pid &&
	       process->origin.rank == origin->rank &&
	       strcmp(process->origin.host, origin->host) == 0;
}

struct process *
history_find(struct history *history, const struct origin *origin)
{
	struct process *nearest = NULL;
	long long nearest_ms = SAME_START_MS;

	for (struct hash_link *link =
		     hash_find(&history->by_identity, key_of(origin));
	     link; link = hash_find_next(link)) {
		struct process *process = (struct process *)link;
		long long apart_ms = llabs(process->origin.started_unix_ms -
					   origin->started_unix_ms);
		if (has_same_identity(process, origin) &&
		    apart_ms <= nearest_ms) {
			nearest = process;
			nearest_ms = apart_ms;
		}
	}
	return nearest;
}

/* A file's records stay with one process, even if the clock is reset. */
static struct process *
find_open(struct history *history, const struct origin *origin)
{
	for (struct hash_link *link =
		     hash_find(&history->by_identity, key_of(origin));
	     link; link = hash_find_next(link)) {
		struct process *process = (struct process *)link;
		if (process->source == history->source &&
		    has_same_identity(process, origin))
			return process;
	}
	return NULL;
}

static struct process *
add_process(struct history *history, const struct origin *origin)
{
	if (history->process_count == HISTORY_LIMIT) {
		history->is_full = true;
		return NULL;
	}
	struct process *process = cli_zeroed(1, sizeof(*process));
	process->origin = *origin;
	process->user = -1;
	hash_insert(&history->by_identity, &process->link, key_of(origin));
	history->processes = cli_extend(history->processes,
					history->process_count, sizeof(void *));
	history->processes[history->process_count++] = process;
	return process;
}

#define FILL_IN(known, origin, field)                                          \
	((known)->field[0] || !(origin)->field[0]                              \
		 ? NULL                                                        \
		 : memcpy((known)->field, (origin)->field,                     \
			  strlen((origin)->field) + 1))

static void
fill_in_names(struct origin *known, const struct origin *origin)
{
	FILL_IN(known, origin, job);
	FILL_IN(known, origin, program);
	FILL_IN(known, origin, command);
	FILL_IN(known, origin, growth_mode);
	FILL_IN(known, origin, sleep_mode);
	FILL_IN(known, origin, priority);
}

struct process *
history_process(struct history *history, const struct origin *origin)
{
	struct process *process = history_find(history, origin);
	/* Two state files are two processes, however alike they look. */
	if (!process || *process->state_name)
		return add_process(history, origin);
	fill_in_names(&process->origin, origin);
	return process;
}

struct process_device *
history_device(struct history *history, struct process *process,
	       uint64_t ordinal)
{
	for (size_t i = 0; i < process->device_count; i++) {
		if (process->devices[i]->stats.device == ordinal)
			return process->devices[i];
	}
	if (history->device_count == HISTORY_LIMIT) {
		history->is_full = true;
		return NULL;
	}

	struct process_device *device = cli_zeroed(1, sizeof(*device));
	device->process = process;
	device->stats.device = ordinal;
	device->stats.job = (struct advice_job){.growth_mode = GROWTH_UNSET,
						.framework_mode = MODE_UNSET};
	process->devices = cli_extend(process->devices, process->device_count,
				      sizeof(void *));
	process->devices[process->device_count++] = device;
	history->device_count++;
	return device;
}

/* Most logs have no lines, and they take much room. */
static const struct python_lines *
keep_lines(struct python_lines **owned, const struct python_lines *lines)
{
	if (!lines)
		return NULL;
	if (!*owned)
		*owned = cli_zeroed(1, sizeof(**owned));
	**owned = *lines;
	return *owned;
}

static void
keep_refusal(struct process_device *device, const struct refusal *refusal)
{
	device->stats.last_refusal = *refusal;
	device->stats.last_refusal.lines =
		keep_lines(&device->lines[1], refusal->lines);
}

bool
history_update(struct process_device *device, double at_seconds,
	       const struct device_stats *stats)
{
	if (at_seconds < device->at_seconds)
		return false;
	/* A state file that was read first has counted to the last request. */
	uint64_t peak_live_bytes = stats->peak_live_bytes;
	uint64_t peak_held_bytes = stats->peak_held_bytes;
	if (*device->process->state_name) {
		peak_live_bytes =
			max_u64(peak_live_bytes, device->stats.peak_live_bytes);
		peak_held_bytes =
			max_u64(peak_held_bytes, device->stats.peak_held_bytes);
	}
	device->stats = *stats;
	device->stats.peak_live_bytes = peak_live_bytes;
	device->stats.peak_held_bytes = peak_held_bytes;
	device->stats.lines = keep_lines(&device->lines[0], stats->lines);
	keep_refusal(device, &stats->last_refusal);
	device->at_seconds = at_seconds;
	device->has_details = true;
	return true;
}

void
history_update_sleep(struct process *process, const struct record *record)
{
	if (!record->sleep.can_sleep ||
	    record->elapsed_seconds < process->sleep_at_seconds)
		return;
	process->sleep = record->sleep;
	process->sleep_at_seconds = record->elapsed_seconds;
}

static void
add_to_series(struct process_device *device, const char *name,
	      bool is_framework, uint64_t bytes)
{
	size_t i = 0;
	while (i < device->series_count &&
	       (device->series[i].is_framework != is_framework ||
		strcmp(device->series[i].name, name) != 0))
		i++;
	if (i == MAX_SERIES)
		return;
	if (i == device->series_count) {
		device->series =
			cli_extend(device->series, device->series_count++,
				   sizeof(struct series));
		device->series[i] =
			(struct series){.is_framework = is_framework};
		memcpy(device->series[i].name, name, strlen(name) + 1);
	}
	trend_add(&device->series[i].trend, device->at_seconds, bytes);
}

static void
add_to_trends(struct process_device *device)
{
	const struct device_stats *stats = &device->stats;

	trend_add(&device->live, device->at_seconds, stats->now.live_bytes);
	for (int i = 0; i < stats->holder_count; i++)
		add_to_series(device, stats->holders[i].name, false,
			      stats->holders[i].live_bytes);
	for (int i = 0; i < stats->framework_count; i++) {
		const struct framework_stats *each = &stats->frameworks[i];
		if (each->has_live)
			add_to_series(device, each->name, true,
				      each->live_bytes);
	}
}

/* The flat stretch between a fatal refusal and the exit would hide a leak. */
static bool
is_stuck(const struct process_device *device, const struct device_stats *next)
{
	return *next->last_refusal.cause && !next->last_refusal.is_recovered &&
	       next->allocations == device->stats.allocations;
}

static void
add_devices(struct history *history, struct process *process,
	    const struct record *record)
{
	double at_seconds = record->elapsed_seconds;

	for (int i = 0; i < record->device_count; i++) {
		const struct device_stats *stats = &record->devices[i];
		struct process_device *device =
			history_device(history, process, stats->device);
		bool shows_trend = device && record->type == RECORD_SAMPLE &&
				   !is_stuck(device, stats);
		if (!device || !history_update(device, at_seconds, stats))
			continue;
		timeline_add_sample(&device->timeline, at_seconds, stats,
				    &process->sleep);
		if (shows_trend)
			add_to_trends(device);
		if (record->type == RECORD_DEFRAG && i == 1)
			timeline_add_mark(
				&device->timeline.defrags, at_seconds,
				sub_saturating(
					record->devices[0].now.held_bytes,
					stats->now.held_bytes));
	}
}

/* A job that is killed after a refusal may have left nothing else. */
static void
add_refusal(struct history *history, struct process *process,
	    const struct record *record)
{
	const struct refusal *refusal = &record->refusal;
	struct process_device *device =
		history_device(history, process, refusal->device);
	if (!device || record->elapsed_seconds < device->at_seconds)
		return;

	struct device_stats *stats = &device->stats;
	device->at_seconds = record->elapsed_seconds;
	keep_refusal(device, refusal);
	stats->refusals = max_u64(stats->refusals, refusal->ordinal);
	stats->total_bytes = refusal->total_bytes;
	stats->cap_bytes = refusal->cap_bytes;
	stats->now = refusal->sample;
	stats->sleeping_bytes = 0;
	stats->spilled_bytes = refusal->spilled_bytes;
	stats->peak_spilled_bytes =
		max_u64(stats->peak_spilled_bytes, stats->spilled_bytes);
	stats->peak_with_spill_bytes =
		max_u64(stats->peak_with_spill_bytes,
			stats->now.held_bytes + stats->spilled_bytes);
	stats->peak_live_bytes =
		max_u64(stats->peak_live_bytes, stats->now.live_bytes);
	stats->peak_held_bytes =
		max_u64(stats->peak_held_bytes, stats->now.held_bytes);
	timeline_add_sample(&device->timeline, device->at_seconds, stats,
			    &process->sleep);
	timeline_add_mark(&device->timeline.refusals, device->at_seconds,
			  refusal->requested_bytes);
}

static struct process *
process_of(struct history *history, const struct record *record)
{
	struct process *process = find_open(history, &record->origin);

	/* A container gives each of its runs the same pid. */
	if (process && record->type == RECORD_START) {
		process->source = 0;
		process = add_process(history, &record->origin);
	} else if (!process) {
		process = history_find(history, &record->origin);
		if (!process)
			process = add_process(history, &record->origin);
	}
	return process;
}

void
history_add_record(struct history *history, const struct record *record)
{
	struct process *process = process_of(history, record);
	if (!process)
		return;

	process->source = history->source;
	fill_in_names(&process->origin, &record->origin);
	if (record->elapsed_seconds > process->elapsed_seconds)
		process->elapsed_seconds = record->elapsed_seconds;
	if (record->type == RECORD_SUMMARY) {
		process->ending = ENDING_EXITED;
		process->signal = record->signal;
	}
	history_update_sleep(process, record);
	if (record->type == RECORD_SLEEP || record->type == RECORD_WAKE)
		timeline_add_mark(record->type == RECORD_SLEEP
					  ? &process->sleeps
					  : &process->wakes,
				  record->elapsed_seconds, record->moved_bytes);
	if (record->type == RECORD_OOM)
		add_refusal(history, process, record);
	else
		add_devices(history, process, record);
}

void
history_destroy(struct history *history)
{
	hash_clear(&history->by_identity);
	for (size_t i = 0; i < history->process_count; i++) {
		struct process *process = history->processes[i];
		for (size_t j = 0; j < process->device_count; j++) {
			timeline_destroy(&process->devices[j]->timeline);
			free(process->devices[j]->series);
			free(process->devices[j]->lines[0]);
			free(process->devices[j]->lines[1]);
			free(process->devices[j]);
		}
		free(process->devices);
		free(process->sleeps.kept);
		free(process->wakes.kept);
		free(process);
	}
	free(history->processes);
	*history = (struct history){0};
}
