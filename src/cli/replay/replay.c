/* replay.c: `vrampool replay`. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/parse.h"
#include "cli/commands.h"
#include "cli/replay/attempt.h"
#include "cli/replay/print.h"
#include "cli/replay/search.h"
#include "cli/trace/pickle.h"
#include "cli/trace/read_csv.h"
#include "cli/trace/read_snapshot.h"
#include "cli/util/flags.h"

/* Without a bound from the user, leave room for a small POOL_FRACTION. */
#define SEARCH_HEADROOM_FACTOR 16
#define SEARCH_MOST_BYTES (1024 * GIB)

/* A search that takes longer than this says how far it has got. */
#define QUIET_SEARCH_US (5 * 1000 * 1000)

/* With a floor both kinds of call use the same backing, so one is enough. */
static const struct replay_mode modes[] = {
	{.calls = PLAY_MALLOC, .growth_mode = "auto_growth"},
	{.calls = PLAY_ASYNC, .growth_mode = "auto_growth"},
	{.calls = PLAY_ASYNC, .growth_mode = "naive_best_fit"},
	{.calls = PLAY_ASYNC, .growth_mode = "fixed"},
};

#define MODE_COUNT (sizeof(modes) / sizeof(*modes))

struct replay {
	struct trace trace;
	struct play_settings settings;
	struct preload_choice choice;
	struct replay_report report;
	enum cli_status status; /* Of starting the last attempt. */
	bool json;
	bool what_if;
	bool has_chosen_calls;
	uint64_t quiet_until_us;
	const struct replay_mode *mode; /* Under way in a what-if, or NULL. */
};

static void
say_at_line(const char *name, uint64_t line, const char *message)
{
	if (line)
		cli_say("%s:%" PRIu64 ": %s", name, line, message);
	else
		cli_say("%s: %s", name, message);
}

static void
warn_of_gaps(const char *name, const struct trace_gaps *gaps)
{
	if (gaps->begins_mid_run)
		cli_say("warning: %s: this trace begins mid-run, so it lacks the blocks that were live by then",
			name);
	if (gaps->lost_events > 0)
		cli_say("warning: %s: %" PRIu64
			" events were lost while this trace was written",
			name, gaps->lost_events);
	if (gaps->skipped_frees > 0)
		cli_say("warning: %s: skipped %" PRIu64
			" free%s of blocks whose allocation is missing",
			name, gaps->skipped_frees,
			gaps->skipped_frees == 1 ? "" : "s");
	if (gaps->cut_line)
		cli_say("warning: %s:%" PRIu64
			": skipped the last line, which is cut off",
			name, gaps->cut_line);
}

static bool
read_any_format(FILE *file, struct replay *replay, struct trace_error *error)
{
	int first = getc(file);
	ungetc(first, file);
	replay->report.is_snapshot = first == PICKLE_FIRST_BYTE;
	if (!replay->report.is_snapshot)
		return trace_read_csv(file, &replay->trace, error);

	/* Single tensors reach the pool only by stream-ordered calls. */
	if (!replay->has_chosen_calls)
		replay->settings.calls = replay->report.calls = PLAY_ASYNC;
	return trace_read_snapshot(file, &replay->trace,
				   &replay->report.recorded_bytes, error);
}

static bool
read_trace(struct replay *replay, struct trace_error *error)
{
	const char *path = replay->report.trace_name;
	FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
	if (!file)
		return trace_fail(error, 0, "cannot open the trace: %s",
				  strerror(errno));

	struct stat status;
	bool read =
		fstat(fileno(file), &status) == 0 && S_ISDIR(status.st_mode)
			? trace_fail(
				  error, 0,
				  "this is a folder; name one trace file in it")
			: read_any_format(file, replay, error);
	if (file != stdin)
		fclose(file);
	if (read)
		warn_of_gaps(path, &replay->trace.gaps);
	return read;
}

static void
play(struct replay *replay)
{
	replay->status = attempt_play(&replay->trace, &replay->settings,
				      &replay->choice, &replay->report.result);
}

static void
play_at_size(struct replay *replay, uint64_t size_bytes)
{
	if (replay->report.search == REPLAY_FIND_CARD) {
		for (int i = 0; i < replay->choice.card_count; i++)
			replay->choice.card_bytes[i] = size_bytes;
	} else {
		char *limit = cli_format("%" PRIu64, size_bytes);
		cli_set_variable("POOL_LIMIT", limit);
		free(limit);
	}
	play(replay);
}

static void
show_progress(const struct replay *replay, uint64_t size_bytes)
{
	if (clock_now_us() >= replay->quiet_until_us)
		cli_say("%s%s%s, try %u: %" PRIu64 " MiB %s",
			replay->mode ? replay->mode->growth_mode : "",
			replay->mode ? " by " : "",
			replay_calls_names[replay->settings.calls],
			replay->report.attempts, size_bytes / MIB,
			replay->report.result.outcome == PLAY_COMPLETED
				? "fits"
				: "does not fit");
}

static enum search_verdict
try_size(uint64_t size_bytes, void *context)
{
	struct replay *replay = context;

	replay->report.attempts++;
	play_at_size(replay, size_bytes);
	if (replay->status != CLI_OK)
		return SEARCH_STOP;
	show_progress(replay, size_bytes);
	if (replay->report.result.outcome == PLAY_OUT_OF_MEMORY)
		return SEARCH_TOO_SMALL;
	return replay->report.result.outcome == PLAY_COMPLETED ? SEARCH_FITS
							       : SEARCH_STOP;
}

static uint64_t
search_bound_bytes(const struct replay *replay, uint64_t peak_bytes)
{
	uint64_t given_bytes = 0;
	for (int i = 0; i < replay->choice.card_count; i++)
		given_bytes =
			max_u64(given_bytes, replay->choice.card_bytes[i]);
	if (given_bytes)
		return given_bytes;
	if (peak_bytes >= SEARCH_MOST_BYTES / SEARCH_HEADROOM_FACTOR)
		return max_u64(SEARCH_MOST_BYTES, peak_bytes);
	return peak_bytes * SEARCH_HEADROOM_FACTOR + GIB;
}

/* Sets a variable, and returns a copy of its old value or NULL. */
static char *
swap_variable(const char *name, const char *value)
{
	const char *old = getenv(name);
	char *copy = old ? cli_format("%s", old) : NULL;
	cli_set_variable(name, value);
	return copy;
}

static void
restore_variable(const char *name, char *old)
{
	cli_set_variable(name, old);
	free(old);
}

/* The background thread makes plays differ a little, so a size may now fail. */
static void
confirm(struct replay *replay, uint64_t size_bytes, uint64_t most_bytes)
{
	const struct play_result *result = &replay->report.result;

	most_bytes = round_down(most_bytes, SEARCH_STEP_BYTES);
	play_at_size(replay, size_bytes);
	for (uint64_t step = SEARCH_STEP_BYTES;
	     replay->status == CLI_OK &&
	     result->outcome == PLAY_OUT_OF_MEMORY && size_bytes < most_bytes;
	     step *= 2) {
		size_bytes = min_u64(size_bytes + step, most_bytes);
		try_size(size_bytes, replay);
	}
	if (replay->status == CLI_OK && result->outcome == PLAY_COMPLETED)
		replay->report.smallest_bytes = size_bytes;
}

static void
search(struct replay *replay)
{
	const struct trace_totals *totals = &replay->trace.totals;
	uint64_t peak_bytes = trace_card_peak_bytes(totals);
	uint64_t most_bytes = search_bound_bytes(replay, peak_bytes);

	if (replay->report.search == REPLAY_FIND_CARD)
		replay->choice.card_count =
			(int)min_u64(totals->devices, PRELOAD_MAX_CARDS);

	/* Only a last play, at the size found, writes the log and the trace. */
	char *level = swap_variable("POOL_LOG_LEVEL", "off");
	char *recording = swap_variable("POOL_TRACE", NULL);
	uint64_t size_bytes =
		search_smallest(peak_bytes, most_bytes, try_size, replay);
	restore_variable("POOL_LOG_LEVEL", level);
	restore_variable("POOL_TRACE", recording);
	if (size_bytes && replay->what_if)
		replay->report.smallest_bytes = size_bytes;
	else if (size_bytes)
		confirm(replay, size_bytes, most_bytes);
}

/* Fills `tried` with each mode's card, and returns how many there are. */
static size_t
search_each_mode(struct replay *replay, struct replay_mode *tried)
{
	const struct preload_choice given = replay->choice;
	size_t count = 0;

	for (const struct replay_mode *mode = modes; mode < modes + MODE_COUNT;
	     mode++) {
		if (replay->report.is_snapshot && mode->calls != PLAY_ASYNC)
			continue;
		cli_set_variable("GROWTH_MODE", mode->growth_mode);
		cli_set_variable("POOL_FRAMEWORK", mode->calls == PLAY_ASYNC
							   ? "takeover"
							   : "cooperate");
		replay->mode = mode;
		replay->choice = given;
		replay->settings.calls = replay->report.calls = mode->calls;
		replay->report.attempts = 0;
		replay->report.smallest_bytes = 0;
		search(replay);

		enum play_outcome outcome = replay->report.result.outcome;
		if (replay->status != CLI_OK || (outcome != PLAY_COMPLETED &&
						 outcome != PLAY_OUT_OF_MEMORY))
			return 0;
		tried[count] = *mode;
		tried[count++].card_bytes = replay->report.smallest_bytes;
	}
	return count;
}

static enum cli_status
exit_status(enum play_outcome outcome)
{
	switch (outcome) {
	case PLAY_COMPLETED:
		return CLI_OK;
	case PLAY_OUT_OF_MEMORY:
		return CLI_OUT_OF_MEMORY;
	case PLAY_CORRUPTED:
		return CLI_CORRUPTED;
	case PLAY_UNAVAILABLE:
		return CLI_UNAVAILABLE;
	case PLAY_CUDA_ERROR:
	case PLAY_CRASHED:
		break;
	}
	return CLI_FAILED;
}

static enum cli_status
conclude(const struct replay *replay)
{
	const struct replay_report *report = &replay->report;
	const struct play_result *result = &report->result;

	if (replay->status != CLI_OK)
		return replay->status;
	if (result->outcome == PLAY_UNAVAILABLE) {
		cli_say("%s", result->message);
		return CLI_UNAVAILABLE;
	}
	if (result->outcome != PLAY_COMPLETED)
		say_at_line(report->trace_name, result->line, result->message);
	if (replay->json)
		replay_print_json(report);
	else
		replay_print_text(report);
	return exit_status(result->outcome);
}

static enum cli_status
compare_modes(struct replay *replay)
{
	struct replay_mode tried[MODE_COUNT];
	size_t count = search_each_mode(replay, tried);
	if (count == 0)
		return conclude(replay);

	if (replay->json)
		replay_print_modes_json(&replay->report, tried, count);
	else
		replay_print_modes_text(&replay->report, tried, count);
	for (size_t i = 0; i < count; i++) {
		if (tried[i].card_bytes)
			return CLI_OK;
	}
	return CLI_OUT_OF_MEMORY;
}

/* Returns false, with the exit status in `replay`, if nothing is to be played.
 */
static bool
read_command_line(struct replay *replay, char **arguments)
{
	const char *calls = NULL, *cudart = "", *what_if = NULL,
		   *progress = NULL;
	const char *simulate = NULL, *no_pool = NULL, *json = NULL;
	const char *find_card = NULL, *find_limit = NULL;
	const struct flag flags[] = {
		{"calls", "KIND",
		 "malloc for cudaMalloc, or async for stream-ordered calls. Default: async for a snapshot, else malloc.",
		 &calls},
		{"simulate", "SIZES",
		 "Use empty simulated cards, such as 24G or 24G,80G.",
		 &simulate},
		{"find-card", NULL,
		 "Search for the smallest simulated card that fits, up to the size of --simulate if that is given.",
		 &find_card},
		{"find-limit", NULL,
		 "Search for the smallest POOL_LIMIT that fits, on the real card or on that of --simulate.",
		 &find_limit},
		{"what-if", NULL,
		 "Search for the smallest simulated card in each of the pool's modes.",
		 &what_if},
		{"progress", NULL,
		 "Report each try of a search at once, and not only after 5 seconds.",
		 &progress},
		{"json", NULL, "Print the result as one line of JSON.", &json},
		{"no-pool", NULL, "Leave the pool out, for comparison.",
		 &no_pool},
		{"cudart", "PATH",
		 "Use this libcudart instead of searching for one.", &cudart},
		{0},
	};
	const struct syntax syntax = {
		.command = "replay",
		.operands = "TRACE",
		.description =
			"Plays an allocation trace through the pool, and checks each block's data.\n"
			"TRACE is CSV with the header op,id,bytes,stream, an RMM log, or a PyTorch\nmemory snapshot; - is standard input.\n"
			"Exits with 3 if it does not fit, 4 if data is corrupted, 65 if it is malformed.",
		.flags = flags,
		.has_settings = true,
	};
	const char *problem = NULL;
	int kind = PLAY_MALLOC;

	if (!flags_parse(&syntax, arguments, &replay->status))
		return false;
	if (!arguments[0] || arguments[1])
		problem = "name exactly one trace";
	else if (find_card && find_limit)
		problem = "choose one of --find-card and --find-limit";
	else if (what_if && (find_card || find_limit || calls || no_pool))
		problem =
			"--what-if chooses the search, the calls and the pool for itself";
	else if (find_limit && no_pool)
		problem =
			"--find-limit needs the pool, so it cannot go with --no-pool";
	if (problem) {
		replay->status = flags_misuse(&syntax, problem);
		return false;
	}

	replay->status = CLI_BAD_SETTING;
	if (calls && !parse_word(calls, replay_calls_names, &kind))
		cli_say("--calls \"%s\" is not valid; expected malloc or async",
			calls);
	else if (!parse_trim(cudart, replay->settings.cudart_path, PATH_MAX))
		cli_say("the path of --cudart is too long");
	else
		replay->status =
			preload_choose(&replay->choice, simulate, no_pool);

	replay->json = json != NULL;
	replay->what_if = what_if != NULL;
	replay->has_chosen_calls = calls != NULL;
	replay->quiet_until_us =
		progress ? 0 : clock_now_us() + QUIET_SEARCH_US;
	replay->settings.calls = kind;
	replay->report = (struct replay_report){
		.trace_name = arguments[0],
		.totals = &replay->trace.totals,
		.calls = kind,
		.search = find_card || what_if ? REPLAY_FIND_CARD
			  : find_limit         ? REPLAY_FIND_LIMIT
					       : REPLAY_ONCE,
	};
	return replay->status == CLI_OK;
}

enum cli_status
replay_command(char **arguments)
{
	struct replay replay = {0};
	struct trace_error error;

	if (!read_command_line(&replay, arguments))
		return replay.status;
	if (!read_trace(&replay, &error)) {
		say_at_line(replay.report.trace_name, error.line,
			    error.message);
		return CLI_BAD_INPUT;
	}
	if (replay.report.search == REPLAY_ONCE)
		play(&replay);
	else if (!replay.what_if)
		search(&replay);

	enum cli_status status =
		replay.what_if ? compare_modes(&replay) : conclude(&replay);
	trace_destroy(&replay.trace);
	return status;
}
