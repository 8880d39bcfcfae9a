/* run.c: `vrampool run`. */
#include "cli/commands.h"
#include "cli/launch/job.h"
#include "cli/run/postmortem.h"
#include "cli/util/flags.h"

enum cli_status
run_command(char **arguments)
{
	const char *simulate = NULL;
	const char *no_pool = NULL;
	const char *exec = NULL;
	const struct flag flags[] = {
		{"simulate", "SIZES",
		 "Use empty simulated cards, such as 24G or 24G,80G, which all of the job's processes share.",
		 &simulate},
		{"no-pool", NULL, "Leave the pool out, for comparison.",
		 &no_pool},
		{"exec", NULL,
		 "Become COMMAND instead of staying as its parent. A killed job's figures are then left to 'vrampool report'.",
		 &exec},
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
	if (status != CLI_OK)
		return status;
	postmortem_mark_run();
	return job_become(&choice, arguments,
			  exec || no_pool ? NULL : postmortem_print);
}
