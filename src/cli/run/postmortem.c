#include "cli/run/postmortem.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/output.h"
#include "base/state_layout.h"
#include "cli/logs/sleep_print.h"
#include "cli/logs/state_file.h"
#include "cli/logs/tensor_use.h"
#include "cli/util/format.h"

void
postmortem_mark_run(void)
{
	/* Containers that share a state folder may share a pid too. */
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	char *run = cli_format("%d-%jd.%09ld", getpid(), (intmax_t)now.tv_sec,
			       now.tv_nsec);
	cli_set_variable(STATE_RUN_VARIABLE, run);
	free(run);
}

static void
print_device(FILE *out, const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;
	struct tensor_use use = tensor_use_of(stats);

	if (use.is_seen)
		fprintf(out,
			"  tensors        peak %s; last %s, as sampled on device %" PRIu64
			"\n",
			SIZE(use.peak_tensor_bytes), SIZE(use.tensor_bytes),
			stats->device);
	fprintf(out,
		"  device %-7" PRIu64
		" peak %s live, %s held; last %s live; cap %s; refusals %" PRIu64
		"\n",
		stats->device, SIZE(stats->peak_live_bytes),
		SIZE(stats->peak_held_bytes), SIZE(stats->now.live_bytes),
		SIZE(stats->cap_bytes), stats->refusals);
	sleep_print_host_bytes(out, stats, "at the end");
	if (stats->holder_count > 0)
		fprintf(out, "  held by        %s: peak %s\n",
			stats->holders[0].name,
			SIZE(stats->holders[0].peak_live_bytes));
}

static void
print_process(FILE *out, const struct process *process, const char *folder)
{
	const struct origin *origin = &process->origin;

	fprintf(out, "vrampool[%" PRIu64 "]: %s", origin->pid, origin->program);
	if (origin->rank >= 0)
		fprintf(out, ", rank %" PRId64 ",", origin->rank);
	fprintf(out, " %s; its state file says:\n",
		process->ending == ENDING_EXITED ? "could not write its summary"
						 : "ended without a summary");
	for (size_t i = 0; i < process->device_count; i++)
		print_device(out, process->devices[i]);
	sleep_print_totals(out, &process->sleep);
	fprintf(out, "  more           vrampool report %s/%s\n", folder,
		process->state_name);
}

/* A reader that has stalled must not keep the job's status from its caller. */
static bool
say(const struct process *process, const char *folder)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	if (!out)
		return false;
	print_process(out, process, folder);
	bool is_said =
		fclose(out) == 0 && output_write_stderr(text, length) == 0;
	free(text);
	return is_said;
}

static bool
is_wanted(void)
{
	struct options options;
	char error[512];
	return options_load(&options, getenv, error, sizeof(error)) &&
	       options.log_level >= LEVEL_ERROR;
}

void
postmortem_print(void)
{
	struct state_filter filter = {.run = getenv(STATE_RUN_VARIABLE)};
	char *folder = filter.run && is_wanted() ? state_folder_in_use() : NULL;
	struct history history = {0};

	if (folder)
		state_folder_read(&history, folder, &filter);
	for (size_t i = 0; folder && i < history.process_count; i++) {
		const struct process *process = history.processes[i];
		bool has_ended = process->ending == ENDING_KILLED ||
				 process->ending == ENDING_EXITED;
		if (has_ended && process->device_count && !say(process, folder))
			break;
	}
	history_destroy(&history);
	free(folder);
}
