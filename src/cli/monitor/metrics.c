/* metrics.c: `vrampool metrics`, in Prometheus's text format. */
#include <inttypes.h>
#include <stddef.h>

#include "cli/commands.h"
#include "cli/logs/state_file.h"
#include "cli/util/atomic_file.h"
#include "cli/util/flags.h"

/* Long enough for an alert to be seen, and short enough for it to clear. */
#define KILLED_SHOWN_MS (3600 * 1000)

enum scope {
	SCOPE_DEVICE,
	SCOPE_LIBRARY,
	SCOPE_FRAMEWORK,
	SCOPE_SLEEP, /* Of a whole process, if it can sleep. */
};

enum metric_flag {
	IS_COUNTER = 1,
	IS_SECONDS = 2, /* A double. Without this or the next, a uint64_t. */
	IS_PERCENT = 4, /* A double, which is written as a ratio. */
	OUTLIVES_PROCESS = 8,
	NEEDS_SAMPLE = 16,
	/* An enum sleep_state, which is written as 1 from that state on. */
	IS_ASLEEP = 32,
	IS_WAITING = 64,
};

#define OF_DEVICE(field) offsetof(struct device_stats, field), SCOPE_DEVICE
#define OF_LIBRARY(field) offsetof(struct usage, field), SCOPE_LIBRARY
#define OF_FRAMEWORK(field)                                                    \
	offsetof(struct framework_stats, field), SCOPE_FRAMEWORK
#define OF_SLEEP(field) offsetof(struct sleep_stats, field), SCOPE_SLEEP

/* The names are a contract, listed in docs/monitoring.md. */
static const struct metric {
	const char *name;
	size_t offset;
	enum scope scope;
	unsigned flags;
	const char *help;
} metrics[] = {
	{"card_bytes", OF_DEVICE(total_bytes), 0, "Memory of the card."},
	{"cap_bytes", OF_DEVICE(cap_bytes), OUTLIVES_PROCESS,
	 "The most that the process may hold."},
	{"live_bytes", OF_DEVICE(now.live_bytes), 0,
	 "Memory asked for and not freed."},
	{"held_bytes", OF_DEVICE(now.held_bytes), 0,
	 "Memory held from the driver."},
	{"peak_live_bytes", OF_DEVICE(peak_live_bytes), OUTLIVES_PROCESS,
	 "The highest live memory so far."},
	{"peak_held_bytes", OF_DEVICE(peak_held_bytes), OUTLIVES_PROCESS,
	 "The highest held memory so far."},
	{"sleeping_bytes", OF_DEVICE(sleeping_bytes), 0,
	 "Memory that is on the host until the job wakes."},
	{"spilled_bytes", OF_DEVICE(spilled_bytes), NEEDS_SAMPLE,
	 "Memory that is served from the host for lack of room."},
	{"peak_spilled_bytes", OF_DEVICE(peak_spilled_bytes),
	 NEEDS_SAMPLE | OUTLIVES_PROCESS, "The most spilled memory so far."},
	{"pool_free_bytes", OF_DEVICE(now.pool_free_bytes), NEEDS_SAMPLE,
	 "Free memory in the pool."},
	{"largest_free_bytes", OF_DEVICE(now.largest_free_bytes), NEEDS_SAMPLE,
	 "The largest free block in the pool."},
	{"stranded_bytes", OF_DEVICE(now.stranded_bytes), NEEDS_SAMPLE,
	 "Free memory in the pool that can be neither released nor moved."},
	{"fragmentation_ratio", OF_DEVICE(now.fragmentation_percent),
	 NEEDS_SAMPLE | IS_PERCENT,
	 "The pool's fragmentation index, from 0 to 1."},
	{"allocations_total", OF_DEVICE(allocations), IS_COUNTER,
	 "Allocations served."},
	{"frees_total", OF_DEVICE(frees), IS_COUNTER, "Blocks freed."},
	{"pool_hits_total", OF_DEVICE(pool_hits), IS_COUNTER,
	 "Allocations served from memory that the pool held."},
	{"refusals_total", OF_DEVICE(refusals), IS_COUNTER | OUTLIVES_PROCESS,
	 "Allocations refused."},
	{"defrag_passes_total", OF_DEVICE(defrag_passes),
	 IS_COUNTER | NEEDS_SAMPLE, "Defragmentation passes."},
	{"free_wait_seconds_total", OF_DEVICE(free_wait_seconds),
	 IS_COUNTER | NEEDS_SAMPLE | IS_SECONDS,
	 "Time that frees spent waiting for the GPU."},
	{"library_live_bytes", OF_LIBRARY(live_bytes), 0,
	 "Live memory by calling library."},
	{"framework_live_bytes", OF_FRAMEWORK(live_bytes), 0,
	 "Memory in a framework's tensors."},
	{"framework_held_bytes", OF_FRAMEWORK(held_bytes), 0,
	 "Memory that a framework holds, with its cache."},
	{"framework_stranded_bytes", OF_FRAMEWORK(stranded_bytes), 0,
	 "Free memory that is stranded in a framework's cache."},
	{"process_asleep", OF_SLEEP(state), IS_ASLEEP,
	 "1 while the process is asleep, also while it waits for room."},
	{"process_waiting", OF_SLEEP(state), IS_WAITING,
	 "1 while a call of the process waits for room to wake."},
	{"sleeps_total", OF_SLEEP(sleeps), IS_COUNTER, "Sleeps begun."},
	{"wakes_total", OF_SLEEP(wakes), IS_COUNTER, "Wakes completed."},
	{"failed_sleeps_total", OF_SLEEP(failed_sleeps), IS_COUNTER,
	 "Attempts to sleep that met an obstacle other than the job's own work."},
	{"failed_wakes_total", OF_SLEEP(failed_wakes), IS_COUNTER,
	 "Wakes that failed or gave up waiting."},
	{"asleep_seconds_total", OF_SLEEP(asleep_seconds),
	 IS_COUNTER | IS_SECONDS, "Time spent asleep."},
	{"wake_wait_seconds_total", OF_SLEEP(waited_seconds),
	 IS_COUNTER | IS_SECONDS, "Time that wakes spent waiting for room."},
};

/* The text is clean, so it has no line break to escape. */
static void
print_label(FILE *out, const char *separator, const char *name,
	    const char *text)
{
	fprintf(out, "%s%s=\"", separator, name);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			fputc('\\', out);
		fputc(*text, out);
	}
	fputc('"', out);
}

/* Prometheus keeps `job` for itself. Containers may repeat a host and a pid. */
static void
open_series(FILE *out, const char *name, const struct process *process)
{
	const struct origin *origin = &process->origin;

	fprintf(out, "vrampool_%s", name);
	print_label(out, "{", "host", origin->host);
	fprintf(out, ",pid=\"%" PRIu64 "\"", origin->pid);
	print_label(out, ",", "state_file", process->state_name);
	print_label(out, ",", "program", origin->program);
	if (*origin->job)
		print_label(out, ",", "job_id", origin->job);
	if (origin->rank >= 0)
		fprintf(out, ",rank=\"%" PRId64 "\"", origin->rank);
}

static void
close_series(FILE *out, const struct metric *metric, const void *owner)
{
	const void *field = (const char *)owner + metric->offset;

	if (metric->flags & IS_PERCENT)
		fprintf(out, "} %.4f\n", *(const double *)field / 100);
	else if (metric->flags & (IS_ASLEEP | IS_WAITING))
		fprintf(out, "} %d\n",
			*(const enum sleep_state *)field >=
				(metric->flags & IS_ASLEEP ? STATE_ASLEEP
							   : STATE_WAITING));
	else if (metric->flags & IS_SECONDS)
		fprintf(out, "} %.6f\n", *(const double *)field);
	else
		fprintf(out, "} %" PRIu64 "\n", *(const uint64_t *)field);
}

static void
print_series(FILE *out, const struct metric *metric,
	     const struct process_device *device, const void *owner,
	     const char *name)
{
	open_series(out, metric->name, device->process);
	fprintf(out, ",device=\"%" PRIu64 "\"", device->stats.device);
	print_label(out, ",", "uuid", device->stats.uuid);
	if (name)
		print_label(out, ",",
			    metric->scope == SCOPE_LIBRARY ? "library"
							   : "framework",
			    name);
	close_series(out, metric, owner);
}

/* What a framework does not give is left out, and never shown as 0. */
static bool
is_given(const struct metric *metric, const struct framework_stats *framework)
{
	if (metric->offset == offsetof(struct framework_stats, live_bytes))
		return framework->has_live;
	if (metric->offset == offsetof(struct framework_stats, held_bytes))
		return framework->has_held;
	return framework->has_stranded;
}

static void
print_device(FILE *out, const struct metric *metric,
	     const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;

	/* A dead process holds nothing, and must not count in a card's sum. */
	if ((device->process->ending == ENDING_KILLED &&
	     !(metric->flags & OUTLIVES_PROCESS)) ||
	    (metric->flags & NEEDS_SAMPLE && !device->has_details))
		return;
	if (metric->scope == SCOPE_DEVICE)
		print_series(out, metric, device, stats, NULL);
	for (int i = 0;
	     metric->scope == SCOPE_LIBRARY && i < stats->holder_count; i++)
		print_series(out, metric, device, &stats->holders[i],
			     stats->holders[i].name);
	for (int i = 0;
	     metric->scope == SCOPE_FRAMEWORK && i < stats->framework_count;
	     i++) {
		const struct framework_stats *each = &stats->frameworks[i];
		if (is_given(metric, each))
			print_series(out, metric, device, each, each->name);
	}
}

static void
print_process(FILE *out, const struct metric *metric,
	      const struct process *process)
{
	if (metric->scope != SCOPE_SLEEP) {
		for (size_t i = 0; i < process->device_count; i++)
			print_device(out, metric, process->devices[i]);
	} else if (process->sleep.can_sleep &&
		   process->ending != ENDING_KILLED) {
		open_series(out, metric->name, process);
		close_series(out, metric, &process->sleep);
	}
}

static void
print_heading(FILE *out, const char *name, bool is_counter, const char *help)
{
	fprintf(out, "# HELP vrampool_%s %s\n# TYPE vrampool_%s %s\n", name,
		help, name, is_counter ? "counter" : "gauge");
}

static void
print_metrics(FILE *out, const struct history *history)
{
	print_heading(out, "scan_timestamp_seconds", false,
		      "When these figures were read.");
	fprintf(out, "vrampool_scan_timestamp_seconds %" PRId64 "\n",
		state_now_unix_ms() / 1000);

	print_heading(
		out, "process_up", false,
		"1 for a running process, 0 for one killed in the last hour.");
	for (size_t i = 0; i < history->process_count; i++) {
		open_series(out, "process_up", history->processes[i]);
		fprintf(out, "} %d\n",
			history->processes[i]->ending != ENDING_KILLED);
	}
	for (size_t m = 0; m < sizeof(metrics) / sizeof(*metrics); m++) {
		print_heading(out, metrics[m].name,
			      metrics[m].flags & IS_COUNTER, metrics[m].help);
		for (size_t i = 0; i < history->process_count; i++)
			print_process(out, &metrics[m], history->processes[i]);
	}
}

static enum cli_status
write_metrics(const char *path, const struct history *history)
{
	struct atomic_file file;
	if (!atomic_file_open(&file, path))
		return CLI_SYSTEM;
	print_metrics(file.stream, history);
	return atomic_file_close(&file) ? CLI_OK : CLI_SYSTEM;
}

enum cli_status
metrics_command(char **arguments)
{
	const char *output = NULL;
	const struct flag flags[] = {
		{"output", "FILE",
		 "Replace this file atomically, for node_exporter's textfile collector.",
		 &output},
		{0},
	};
	const struct syntax syntax = {
		.command = "metrics",
		.operands = "[STATE_FOLDER...]",
		.description =
			"Prints each process's figures as Prometheus text, from the state files. The\n"
			"default folder is POOL_STATE_DIR, or else this user's own.",
		.flags = flags,
	};
	struct history history = {0};
	enum cli_status status;

	if (!flags_parse(&syntax, arguments, &status))
		return status;

	struct state_filter filter = {.skips_exited = true,
				      .dead_since_ms = state_now_unix_ms() -
						       KILLED_SHOWN_MS};
	status = state_folders_read(&history, arguments, &filter);
	if (status == CLI_OK && output)
		status = write_metrics(output, &history);
	else if (status == CLI_OK)
		print_metrics(stdout, &history);
	history_destroy(&history);
	return status;
}
