#include "cli/logs/history.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "cli/util/cli.h"

/* Each source works out a process's start for itself. */
#define SAME_START_MS 2000

#define MAX_SERIES (FIGURES_MAX_HOLDERS + FIGURES_MAX_FRAMEWORKS)

const char *const ending_names[] = {
	[ENDING_UNKNOWN] = "unknown",
	[ENDING_RUNNING] = "running",
	[ENDING_KILLED] = "killed",
	[ENDING_EXITED] = "exited",
};

static uint64_t
key_of(const struct origin *origin)
{
	uint64_t key = origin->pid ^ (uint64_t)origin->rank << 32;
	for (const char *c = origin->host; *c; c++)
		key = key * 31 + (unsigned char)*c;
	return key;
}

static bool
is_namesake(const struct process *process, const struct origin *origin)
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
		if (is_namesake(process, origin) && apart_ms <= nearest_ms) {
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
		    is_namesake(process, origin))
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
learn_names(struct origin *known, const struct origin *origin)
{
	FILL_IN(known, origin, job);
	FILL_IN(known, origin, program);
	FILL_IN(known, origin, command);
	FILL_IN(known, origin, growth_mode);
}

struct process *
history_process(struct history *history, const struct origin *origin)
{
	struct process *process = history_find(history, origin);
	/* Two state files are two processes, however alike they look. */
	if (!process || *process->state_name)
		return add_process(history, origin);
	learn_names(&process->origin, origin);
	return process;
}

struct tenancy *
history_tenancy(struct history *history, struct process *process,
		uint64_t device)
{
	for (size_t i = 0; i < process->tenancy_count; i++) {
		if (process->tenancies[i]->figures.device == device)
			return process->tenancies[i];
	}
	if (history->tenancy_count == HISTORY_LIMIT) {
		history->is_full = true;
		return NULL;
	}

	struct tenancy *tenancy = cli_zeroed(1, sizeof(*tenancy));
	tenancy->process = process;
	tenancy->figures.device = device;
	process->tenancies = cli_extend(process->tenancies,
					process->tenancy_count, sizeof(void *));
	process->tenancies[process->tenancy_count++] = tenancy;
	history->tenancy_count++;
	return tenancy;
}

bool
history_update(struct tenancy *tenancy, double at_seconds,
	       const struct figures *figures)
{
	if (at_seconds < tenancy->at_seconds)
		return false;
	tenancy->figures = *figures;
	tenancy->at_seconds = at_seconds;
	tenancy->has_details = true;
	return true;
}

static void
add_to_series(struct tenancy *tenancy, const char *name, bool is_framework,
	      uint64_t bytes)
{
	size_t i = 0;
	while (i < tenancy->series_count &&
	       (tenancy->series[i].is_framework != is_framework ||
		strcmp(tenancy->series[i].name, name) != 0))
		i++;
	if (i == MAX_SERIES)
		return;
	if (i == tenancy->series_count) {
		tenancy->series =
			cli_extend(tenancy->series, tenancy->series_count++,
				   sizeof(struct series));
		tenancy->series[i] =
			(struct series){.is_framework = is_framework};
		memcpy(tenancy->series[i].name, name, strlen(name) + 1);
	}
	trend_add(&tenancy->series[i].trend, tenancy->at_seconds, bytes);
}

static void
add_to_trends(struct tenancy *tenancy)
{
	const struct figures *figures = &tenancy->figures;

	trend_add(&tenancy->live, tenancy->at_seconds, figures->now.live_bytes);
	for (int i = 0; i < figures->holder_count; i++)
		add_to_series(tenancy, figures->holders[i].name, false,
			      figures->holders[i].live_bytes);
	for (int i = 0; i < figures->framework_count; i++) {
		const struct framework_figures *each = &figures->frameworks[i];
		if (each->has_live)
			add_to_series(tenancy, each->name, true,
				      each->live_bytes);
	}
}

/* The flat stretch between a fatal refusal and the exit would hide a leak. */
static bool
is_stuck(const struct tenancy *tenancy, const struct figures *next)
{
	return *next->last_refusal.cause && !next->last_refusal.is_recovered &&
	       next->allocations == tenancy->figures.allocations;
}

static void
add_devices(struct history *history, struct process *process,
	    const struct record *record)
{
	double at_seconds = record->elapsed_seconds;

	for (int i = 0; i < record->device_count; i++) {
		const struct figures *figures = &record->devices[i];
		struct tenancy *tenancy =
			history_tenancy(history, process, figures->device);
		bool shows_trend = tenancy && record->type == RECORD_SAMPLE &&
				   !is_stuck(tenancy, figures);
		if (!tenancy || !history_update(tenancy, at_seconds, figures))
			continue;
		timeline_add_sample(&tenancy->timeline, at_seconds, figures);
		if (shows_trend)
			add_to_trends(tenancy);
		if (record->type == RECORD_DEFRAG && i == 1)
			timeline_add_mark(
				&tenancy->timeline.defrags, at_seconds,
				sub_saturating(
					record->devices[0].now.held_bytes,
					figures->now.held_bytes));
	}
}

/* A job that is killed after a refusal may have left nothing else. */
static void
add_refusal(struct history *history, struct process *process,
	    const struct record *record)
{
	const struct refused *refusal = &record->refusal;
	struct tenancy *tenancy =
		history_tenancy(history, process, refusal->device);
	if (!tenancy || record->elapsed_seconds < tenancy->at_seconds)
		return;

	struct figures *figures = &tenancy->figures;
	tenancy->at_seconds = record->elapsed_seconds;
	figures->last_refusal = *refusal;
	figures->refusals = max_u64(figures->refusals, refusal->ordinal);
	figures->total_bytes = refusal->total_bytes;
	figures->cap_bytes = refusal->cap_bytes;
	figures->now = refusal->moment;
	figures->peak_live_bytes =
		max_u64(figures->peak_live_bytes, figures->now.live_bytes);
	figures->peak_held_bytes =
		max_u64(figures->peak_held_bytes, figures->now.held_bytes);
	timeline_add_sample(&tenancy->timeline, tenancy->at_seconds, figures);
	timeline_add_mark(&tenancy->timeline.refusals, tenancy->at_seconds,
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
	learn_names(&process->origin, &record->origin);
	if (record->elapsed_seconds > process->elapsed_seconds)
		process->elapsed_seconds = record->elapsed_seconds;
	if (record->type == RECORD_SUMMARY)
		process->ending = ENDING_EXITED;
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
		for (size_t j = 0; j < process->tenancy_count; j++) {
			timeline_destroy(&process->tenancies[j]->timeline);
			free(process->tenancies[j]->series);
			free(process->tenancies[j]);
		}
		free(process->tenancies);
		free(process);
	}
	free(history->processes);
	*history = (struct history){0};
}
