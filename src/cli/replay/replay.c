/* replay.c: `vrampool replay`. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/parse.h"
#include "cli/commands.h"
#include "cli/replay/what_if.h"
#include "cli/trace/read_any.h"
#include "cli/util/flags.h"

/* A search that takes longer than this says how far it has got. */
#define QUIET_SEARCH_US (5 * 1000 * 1000)

struct replay {
	struct session session;
	bool json;
	bool what_if;
	bool has_chosen_calls;
};

static void
say_at_line(const char *name, uint64_t line, const char *message)
{
	if (line)
		cli_say("%s:%" PRIu64 ": %s", name, line, message);
	else
		cli_say("%s: %s", name, message);
}

static bool
read_trace(struct session *session, struct trace_error *error)
{
	const char *path = session->report.trace_name;
	bool is_named = strcmp(path, "-") != 0;
	int descriptor =
		is_named ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
	if (descriptor < 0)
		return trace_fail(error, 0, "cannot open the trace: %s",
				  strerror(errno));

	bool read = trace_read_any(descriptor, &session->trace, error);
	if (is_named)
		close(descriptor);
	return read;
}

/* Single tensors reach the pool only by takeover's stream-ordered calls. */
static void
take_over_tensors(struct session *session)
{
	const char *framework = getenv("POOL_FRAMEWORK");

	if (!framework || !*framework)
		cli_set_variable("POOL_FRAMEWORK", framework = "takeover");
	session->settings.calls = session->report.calls = PLAY_ASYNC;
	session->settings.tensors = PLAY_TENSORS_TAKEN_OVER;
	session->report.is_takeover =
		session->choice.pool && strcasecmp(framework, "takeover") == 0;
}

static void
prepare(struct replay *replay)
{
	struct session *session = &replay->session;
	struct replay_report *report = &session->report;
	bool is_search = report->search != REPLAY_ONCE;

	if (is_search)
		trace_grant_last_refusals(&session->trace);
	report->unseen =
		unseen_of(&session->trace, replay->what_if ? UNSEEN_FOR_WHAT_IF
					   : is_search     ? UNSEEN_FOR_SEARCH
							   : UNSEEN_FOR_PLAY);
	if (replay->what_if)
		return;
	unseen_warn(&report->unseen, report->trace_name);
	if (session->trace.totals.tensors > 0 && !replay->has_chosen_calls)
		take_over_tensors(session);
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
	const struct replay_report *report = &replay->session.report;
	const struct play_result *result = &report->result;

	if (replay->session.status != CLI_OK)
		return replay->session.status;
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
	struct what_if result;
	if (!what_if_compare(&replay->session, &result))
		return conclude(replay);

	if (replay->json)
		what_if_print_json(&replay->session.report, &result);
	else
		what_if_print_text(&replay->session.report, &result);
	return result.card_bytes[result.best] ? CLI_OK : CLI_OUT_OF_MEMORY;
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
		 "malloc for cudaMalloc, or async for stream-ordered calls. Default: as takeover does for PyTorch's tensors, else malloc.",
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
		 "Say which mode to use, with the smallest simulated card in each.",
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
			"TRACE is CSV with the header op,id,bytes,stream, an RMM log, or a PyTorch\nmemory snapshot or profiler trace. It may be gzipped, and - is standard input.\n"
			"Exits with 3 if it does not fit, 4 if data is corrupted, 65 if it is malformed.",
		.flags = flags,
		.has_settings = true,
	};
	const char *problem = NULL;
	int kind = PLAY_MALLOC;

	if (!flags_parse(&syntax, arguments, &replay->session.status))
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
		replay->session.status = flags_misuse(&syntax, problem);
		return false;
	}

	replay->session.status = CLI_BAD_SETTING;
	if (calls && !parse_word(calls, replay_calls_names, &kind))
		cli_say("--calls \"%s\" is not valid; expected malloc or async",
			calls);
	else if (!parse_trim(cudart, replay->session.settings.cudart_path,
			     PATH_MAX))
		cli_say("the path of --cudart is too long");
	else
		replay->session.status = preload_choose(&replay->session.choice,
							simulate, no_pool);

	replay->json = json != NULL;
	replay->what_if = what_if != NULL;
	replay->has_chosen_calls = calls != NULL;
	replay->session.quiet_until_us =
		progress ? 0 : clock_now_us() + QUIET_SEARCH_US;
	replay->session.settings.calls = kind;
	replay->session.report = (struct replay_report){
		.trace_name = arguments[0],
		.trace = &replay->session.trace,
		.calls = kind,
		.search = find_card || what_if ? REPLAY_FIND_CARD
			  : find_limit         ? REPLAY_FIND_LIMIT
					       : REPLAY_ONCE,
	};
	return replay->session.status == CLI_OK;
}

enum cli_status
replay_command(char **arguments)
{
	struct replay replay = {0};
	struct session *session = &replay.session;
	struct trace_error error;

	if (!read_command_line(&replay, arguments))
		return session->status;
	if (!read_trace(session, &error)) {
		say_at_line(session->report.trace_name, error.line,
			    error.message);
		return CLI_BAD_INPUT;
	}
	prepare(&replay);
	if (session->report.search == REPLAY_ONCE)
		session_play(session);
	else if (!replay.what_if)
		session_search(session, 0);

	enum cli_status status =
		replay.what_if ? compare_modes(&replay) : conclude(&replay);
	unseen_destroy(&session->report.unseen);
	trace_destroy(&session->trace);
	return status;
}
