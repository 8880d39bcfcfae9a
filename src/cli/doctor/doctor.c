/* doctor.c: `vrampool doctor`. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/flags.h"

enum cli_status
doctor_command(char **arguments)
{
	const struct syntax syntax = {
		.command = "doctor",
		.operands = "",
		.description =
			"Says whether the preload and a cap are in effect.",
		.flags = (const struct flag[]){{0}},
	};
	enum cli_status status;
	if (!flags_parse(&syntax, arguments, &status))
		return status;

	struct options options;
	char error[512];
	if (!options_load(&options, getenv, error, sizeof(error))) {
		cli_say("%s", error);
		return CLI_BAD_SETTING;
	}
	bool is_on =
		dlsym(RTLD_DEFAULT, "vrampool_version") && !options.disable;
	bool has_cap = options.fraction > 0 || options.limit.every_bytes ||
		       options.limit.pair_count;
	printf("preload: %s\ncap: %s\n", is_on ? "in effect" : "not in effect",
	       !has_cap ? "none set"
	       : is_on  ? "set"
			: "set, but not in effect");
	return has_cap && !is_on ? CLI_FAILED : CLI_OK;
}
