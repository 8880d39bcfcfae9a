/* run.c: `vrampool run`. */
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/job.h"

enum cli_status
run_command(char **arguments)
{
	const char *simulate = NULL;
	const char *no_pool = NULL;
	const struct flag flags[] = {
		{"simulate", "SIZES",
		 "Use empty simulated cards, such as 24G or 24G,80G, which all of the job's processes share.",
		 &simulate},
		{"no-pool", NULL, "Leave the pool out, for comparison.",
		 &no_pool},
		{0},
	};
	const struct syntax syntax = {
		.command = "run",
		.operands = "-- COMMAND [ARGUMENT...]",
		.description =
			"Runs COMMAND with the pool preloaded. Its streams, signals and exit status\nare its own.",
		.flags = flags,
		.has_settings = true,
		.stops_at_operand = true,
	};
	enum cli_status status;

	if (!flags_parse(&syntax, arguments, &status))
		return status;
	if (!arguments[0])
		return flags_misuse(&syntax, "there is no command to run");

	struct preload_choice choice;
	status = preload_choose(&choice, simulate, no_pool);
	return status == CLI_OK ? job_become(&choice, arguments) : status;
}
