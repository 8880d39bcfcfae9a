/* cli.h: what every part of the vrampool command shares. */
#pragma once

#include <stddef.h>

#include "base/options.h"

/* These are a contract, listed in docs/command.md. 64 to 78 are sysexits. */
enum cli_status {
	CLI_OK = 0,
	CLI_OUT_OF_MEMORY = 3,
	CLI_CORRUPTED = 4,
	CLI_OVER_THRESHOLD = 5,
	CLI_NOT_OBEYED = 6,
	CLI_USAGE = 64,
	CLI_BAD_INPUT = 65,
	CLI_UNAVAILABLE = 69,
	CLI_FAILED = 70,
	CLI_SYSTEM = 71,
	CLI_NOT_PERMITTED = 77,
	CLI_BAD_SETTING = OPTIONS_EXIT_STATUS,
	CLI_CANNOT_EXECUTE = 126,
	CLI_NOT_FOUND = 127,
};

/* Prints one line on stderr, after the command's name. */
void cli_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says so, and exits with CLI_SYSTEM. */
_Noreturn void cli_out_of_memory(void);

/*
 * The command can do nothing useful without host memory, so these three exit
 * with a message instead of returning NULL. The caller frees the result.
 */
void *cli_zeroed(size_t count, size_t size);
void *cli_resize(void *array, size_t count, size_t size);
char *cli_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Makes room for one more item, in an array that only this function grows. */
void *cli_extend(void *array, size_t count, size_t size);

/* Sets an environment variable, or with NULL removes it. Exits likewise. */
void cli_set_variable(const char *name, const char *value);
