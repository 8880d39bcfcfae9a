#include "cli/replay/attempt.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/launch/job.h"
#include "cli/util/self_path.h"

/* The player writes `result` and reads the rest. */
struct shared_play {
	struct play_settings settings;
	struct play_result result;
	struct trace_totals totals;
	struct trace_event events[];
};

static size_t
shared_play_bytes(const struct trace_totals *totals)
{
	return sizeof(struct shared_play) +
	       totals->events * sizeof(struct trace_event);
}

static struct shared_play *
map_shared_play(int file, size_t size_bytes)
{
	void *memory = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
			    MAP_SHARED, file, 0);
	return memory == MAP_FAILED ? NULL : memory;
}

enum cli_status
player_command(char **arguments)
{
	int file = arguments[0] ? (int)strtol(arguments[0], NULL, 10) : -1;
	struct shared_play *shared_play = NULL;
	struct stat status;

	if (fstat(file, &status) == 0 &&
	    (size_t)status.st_size > sizeof(*shared_play))
		shared_play = map_shared_play(file, (size_t)status.st_size);
	if (!shared_play ||
	    shared_play_bytes(&shared_play->totals) != (size_t)status.st_size) {
		cli_say(PLAYER_COMMAND
			" is only for 'vrampool replay' to start");
		return CLI_USAGE;
	}

	struct trace trace = {.totals = shared_play->totals,
			      .events = shared_play->events};
	player_play(&trace, &shared_play->settings, &shared_play->result);
	return CLI_OK;
}

static bool
is_crash_signal(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGABRT ||
	       number == SIGILL || number == SIGFPE;
}

/* A player that does not exit cleanly has failed, whatever it reported. */
static void
note_ending(const struct trace *trace, int wait_status,
	    struct play_result *result)
{
	if (wait_status == 0)
		return;
	if (WIFSIGNALED(wait_status) && !is_crash_signal(WTERMSIG(wait_status)))
		job_end_alike(wait_status);

	result->outcome = PLAY_CRASHED;
	result->line = result->events_played < trace->totals.events
			       ? trace->events[result->events_played].line
			       : 0;
	if (WIFSIGNALED(wait_status))
		snprintf(result->message, sizeof(result->message),
			 "the replaying process crashed: %s",
			 strsignal(WTERMSIG(wait_status)));
	else
		snprintf(result->message, sizeof(result->message),
			 "the replaying process exited with status %d",
			 WEXITSTATUS(wait_status));
}

static enum cli_status
start_player(const struct preload_choice *choice, int file, int *wait_status)
{
	char *command = self_path();
	if (!command)
		return CLI_SYSTEM;

	char number[16];
	snprintf(number, sizeof(number), "%d", file);
	enum cli_status status = job_run(
		choice, (char *[]){command, PLAYER_COMMAND, number, NULL},
		wait_status);
	free(command);
	return status;
}

enum cli_status
attempt_play(const struct trace *trace, const struct play_settings *settings,
	     const struct preload_choice *choice, struct play_result *result)
{
	size_t size_bytes = shared_play_bytes(&trace->totals);
	struct shared_play *shared_play = NULL;
	int file = memfd_create("vrampool-replay", 0);

	if (file >= 0 && ftruncate(file, (off_t)size_bytes) == 0)
		shared_play = map_shared_play(file, size_bytes);
	if (!shared_play) {
		cli_say("cannot put the trace in shared memory: %s",
			strerror(errno));
		if (file >= 0)
			close(file);
		return CLI_SYSTEM;
	}
	shared_play->settings = *settings;
	shared_play->totals = trace->totals;
	memcpy(shared_play->events, trace->events,
	       size_bytes - sizeof(*shared_play));

	int wait_status;
	enum cli_status status = start_player(choice, file, &wait_status);
	*result = shared_play->result;
	munmap(shared_play, size_bytes);
	close(file);
	if (status == CLI_OK)
		note_ending(trace, wait_status, result);
	return status;
}
