/* vrampool release, limit, sleep and wake: requests to a running job. */
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "cli/commands.h"
#include "cli/control/exchange.h"
#include "cli/control/print.h"
#include "cli/util/flags.h"

static bool
read_pid(const char *text, int *pid)
{
	char *end;
	long long number = strtoll(text, &end, 10);
	*pid = (int)number;
	return *text >= '0' && *text <= '9' && !*end && number > 0 &&
	       number <= INT_MAX;
}

static bool
read_time(const char *flag, const char *text, uint32_t *time_ms)
{
	int64_t number;
	if (parse_milliseconds(text, &number) && number >= 0 &&
	    number <= CONTROL_MOST_WAIT_MS) {
		*time_ms = (uint32_t)number;
		return true;
	}
	cli_say("--%s \"%s\" is not valid; expected a time of up to a day, such as 500ms or 30s",
		flag, text);
	return false;
}

static bool
read_limit(const char *text, struct control_request *request)
{
	struct limits limits;
	if (!parse_trim(text, request->limit, sizeof(request->limit))) {
		cli_say("SIZE is over %zu characters long; limit the devices in several commands",
			sizeof(request->limit) - 1);
		return false;
	}
	if (control_parse_limit(request->limit, &limits))
		return true;
	cli_say("SIZE \"%s\" is not valid; expected a size above 0, such as 6G, sizes for devices 0 to %d, such as 0=6G,1=10G, or " CONTROL_OWN_LIMIT,
		text, STATE_DEVICE_LIMIT - 1);
	return false;
}

static enum cli_status
run(enum control_verb verb, struct syntax syntax, char **arguments)
{
	const char *json = NULL, *timeout = "60s", *wait = "5s";
	struct target target = {0};
	const struct flag flags[] = {
		{"wait", "TIME",
		 "Let the job wait this long for room on its card. Default: 5s.",
		 &wait},
		{"state-dir", "PATH",
		 "The job's POOL_STATE_DIR. Default: where the job has its state file.",
		 &target.named_folder},
		{"timeout", "TIME",
		 "Give up if the job has not begun by then. Default: 60s.",
		 &timeout},
		{"json", NULL, "Print one line of JSON.", &json},
		{0},
	};
	bool has_size = verb == CONTROL_LIMIT;
	syntax.flags = verb == CONTROL_WAKE ? flags : flags + 1;
	syntax.operands = has_size ? "PID SIZE" : "PID";
	enum cli_status status;
	if (!flags_parse(&syntax, arguments, &status))
		return status;
	if (!arguments[0] || !arguments[has_size] || arguments[has_size + 1])
		return flags_misuse(&syntax,
				    has_size ? "give one pid and one size"
					     : "give one pid");
	if (!read_pid(arguments[0], &target.pid))
		return flags_misuse(&syntax, "PID must be a number above 0");
	struct control_request request = {.verb = verb};
	uint32_t timeout_ms;
	if (!read_time("timeout", timeout, &timeout_ms) ||
	    !read_time("wait", wait, &request.wait_ms) ||
	    (has_size && !read_limit(arguments[1], &request)))
		return CLI_BAD_SETTING;

	struct outcome outcome = {0};
	exchange_run(&target, &request, timeout_ms, &outcome);
	if (json)
		control_print_json(verb, &target, &outcome);
	else
		control_print_text(verb, &target, &outcome);
	target_close(&target);
	free(outcome.reason);
	return outcome.status;
}

enum cli_status
release_command(char **arguments)
{
	const struct syntax syntax = {
		.command = "release",
		.description =
			"Has a running job of yours give back all its free memory, its floor included,\n"
			"and says what is left."};
	return run(CONTROL_RELEASE, syntax, arguments);
}

enum cli_status
limit_command(char **arguments)
{
	const struct syntax syntax = {
		.command = "limit",
		.description =
			"Changes the cap of a running job of yours. SIZE is as for POOL_LIMIT, such as\n"
			"6G or 0=6G,1=10G, or '" CONTROL_OWN_LIMIT
			"' for the job's own settings. A limit under what\n"
			"is live stops growth, and takes nothing away."};
	return run(CONTROL_LIMIT, syntax, arguments);
}

enum cli_status
sleep_command(char **arguments)
{
	const struct syntax syntax = {
		.command = "sleep",
		.description =
			"Moves the live memory of an idle job of yours to the host, until its next CUDA\n"
			"call. The job must have been started with POOL_SLEEP."};
	return run(CONTROL_SLEEP, syntax, arguments);
}

enum cli_status
wake_command(char **arguments)
{
	const struct syntax syntax = {
		.command = "wake",
		.description =
			"Brings a sleeping job's memory back to the card, ahead of its next CUDA call."};
	return run(CONTROL_WAKE, syntax, arguments);
}
