#include "cli/run/postmortem.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/state_layout.h"
#include "cli/logs/state_file.h"
#include "cli/util/format.h"

void
last_words_expect(void)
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
print_tenancy(const struct tenancy *tenancy)
{
	const struct figures *figures = &tenancy->figures;

	fprintf(stderr,
		"  device %-7" PRIu64
		" peak %s live, %s held; last %s live; cap %s; refusals %" PRIu64
		"\n",
		figures->device, SIZE(figures->peak_live_bytes),
		SIZE(figures->peak_held_bytes), SIZE(figures->now.live_bytes),
		SIZE(figures->cap_bytes), figures->refusals);
	if (figures->holder_count > 0)
		fprintf(stderr, "  held by        %s: peak %s\n",
			figures->holders[0].name,
			SIZE(figures->holders[0].peak_live_bytes));
}

static void
print_process(const struct process *process, const char *folder)
{
	const struct origin *origin = &process->origin;

	fprintf(stderr, "vrampool[%" PRIu64 "]: %s", origin->pid,
		origin->program);
	if (origin->rank >= 0)
		fprintf(stderr, ", rank %" PRId64 ",", origin->rank);
	fputs(" ended without a summary; its state file says:\n", stderr);
	for (size_t i = 0; i < process->tenancy_count; i++)
		print_tenancy(process->tenancies[i]);
	fprintf(stderr, "  more           vrampool report %s/%s\n", folder,
		process->state_name);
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
last_words_print(void)
{
	struct state_filter filter = {.run = getenv(STATE_RUN_VARIABLE)};
	char *folder = filter.run && is_wanted() ? state_folder_in_use() : NULL;
	struct history history = {0};

	if (folder)
		state_folder_read(&history, folder, &filter);
	for (size_t i = 0; folder && i < history.process_count; i++) {
		const struct process *process = history.processes[i];
		if (process->ending == ENDING_KILLED && process->tenancy_count)
			print_process(process, folder);
	}
	history_destroy(&history);
	free(folder);
}
