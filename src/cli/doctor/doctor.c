/* doctor.c: `vrampool doctor`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/doctor/ipc.h"
#include "cli/doctor/print.h"
#include "cli/doctor/suite.h"
#include "cli/doctor/verdict.h"
#include "cli/doctor/worker.h"
#include "cli/launch/job.h"
#include "cli/util/flags.h"
#include "cli/util/self_path.h"

/* -1 unless the text is a small number. */
static int
parse_index(const char *text)
{
	size_t length = strspn(text, "0123456789");
	return length > 0 && length < 5 && !text[length]
		       ? (int)strtol(text, NULL, 10)
		       : -1;
}

static enum cli_status
examine(int ordinal, bool wants_json)
{
	struct outcome *outcomes = cli_zeroed(check_count, sizeof(*outcomes));
	enum cli_status status = suite_run(ordinal, outcomes);
	if (status == CLI_OK) {
		(wants_json ? print_json : print_text)(outcomes);
		const struct card_facts *card = print_find_card(outcomes);
		/* The advice follows the report, if both go to one place. */
		fflush(stdout);
		if (card)
			verdict_save(outcomes, card);
		if (print_count(outcomes, VERDICT_FAILED) > 0)
			status = CLI_FAILED;
		else if (!card)
			status = CLI_UNAVAILABLE;
	}
	free(outcomes);
	return status;
}

static enum cli_status
examine_simulated(const char *cards, const char *device, bool wants_json)
{
	struct preload_choice choice;
	enum cli_status status = preload_choose(&choice, cards, NULL);
	if (status != CLI_OK)
		return status;
	char *path = self_path();
	char *arguments[] = {path,
			     "doctor",
			     "--device",
			     (char *)device,
			     wants_json ? "--json" : NULL,
			     NULL};
	status = path ? job_become(&choice, arguments, NULL) : CLI_SYSTEM;
	free(path);
	return status;
}

/* Our own processes are started as `--device N FLAG [FIRST]`. */
static bool
run_internal(char **arguments, enum cli_status *status)
{
	if (!arguments[0] || !arguments[1] || !arguments[2])
		return false;
	int ordinal = parse_index(arguments[1]);
	if (strcmp(arguments[2], READER_FLAG) == 0)
		exit(ipc_read(ordinal));
	int first = arguments[3] ? parse_index(arguments[3]) : -1;
	if (strcmp(arguments[2], WORKER_FLAG) != 0 || first < 0)
		return false;
	*status = worker_run(ordinal, (size_t)first);
	return true;
}

enum cli_status
doctor_command(char **arguments)
{
	const char *json = NULL;
	const char *device = "0";
	const char *simulate = NULL;
	const struct flag flags[] = {
		{"json", NULL,
		 "Print a report to send in, from which SIMGPU_COSTS can load the card's latencies.",
		 &json},
		{"device", "N", "Examine that CUDA device. Default: 0.",
		 &device},
		{"simulate", "SIZES",
		 "Examine simulated cards, such as 24G or 24G,80G, with the pool preloaded.",
		 &simulate},
		{0},
	};
	const struct syntax syntax = {
		.command = "doctor",
		.operands = "",
		.description =
			"Says whether the preload and the cap are in effect here, and what the card\nsupports. Then checks the driver and the pool on it, within a minute.",
		.flags = flags,
	};
	enum cli_status status;
	if (run_internal(arguments, &status) ||
	    !flags_parse(&syntax, arguments, &status))
		return status;
	if (arguments[0])
		return flags_misuse(&syntax, "it takes no operand");
	int ordinal = parse_index(device);
	if (ordinal < 0)
		return flags_misuse(&syntax,
				    "--device needs a device's number");
	return simulate ? examine_simulated(simulate, device, json)
			: examine(ordinal, json);
}
