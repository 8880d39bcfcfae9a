/*
 * flags.h: reads a subcommand's flags, and prints its help.
 *
 * A flag is `--name`, `--name VALUE` or `--name=VALUE`. Names cannot be
 * abbreviated, so that adding a flag never changes an existing command line.
 */
#pragma once

#include <stdbool.h>

#include "cli/util/cli.h"

struct flag {
	const char *name;       /* NULL ends a list. */
	const char *value_name; /* NULL for a switch. */
	const char *help;
	const char **value; /* Set if the flag is given; to "" for a switch. */
};

struct syntax {
	const char *command;
	const char *operands; /* For the usage line. */
	const char *description;
	const struct flag *flags;
	/* Adds a flag for each pool setting, which sets its variable. */
	bool has_settings;
	/* The first operand ends the flags: the rest belongs to a job. */
	bool stops_at_operand;
};

/*
 * Leaves only the operands in `arguments`, which ends with NULL. Returns false
 * if the command has nothing more to do, after help or an error, and should
 * exit with `status`.
 */
bool flags_parse(const struct syntax *syntax, char **arguments,
		 enum cli_status *status);

/* Says what is wrong with the command line, and returns CLI_USAGE. */
enum cli_status flags_misuse(const struct syntax *syntax, const char *problem);
