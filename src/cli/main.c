#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/launch/libraries.h"

static const struct {
	const char *name;
	enum cli_status (*function)(char **arguments);
	const char *help; /* NULL hides it. */
} commands[] = {
	{"run", run_command, "Run a job with the pool preloaded"},
	{"replay", replay_command,
	 "Play an allocation trace through the pool, and check its data"},
	{"report", report_command,
	 "Explain a job's memory from its logs and state files"},
	{"top", top_command, "Show the processes on each card, live"},
	{"metrics", metrics_command, "Print the same figures for Prometheus"},
	{"release", release_command,
	 "Have a running job give back its free memory"},
	{"limit", limit_command, "Change the cap of a running job"},
	{"sleep", sleep_command, "Move an idle job's live memory to the host"},
	{"wake", wake_command, "Bring a sleeping job's memory back"},
	{"doctor", doctor_command,
	 "Check the preload, the cap, and what the card and its driver do"},
	{PLAYER_COMMAND, player_command, NULL},
};

#define COMMAND_COUNT (sizeof(commands) / sizeof(*commands))

static void
print_help(FILE *out)
{
	fputs("usage: vrampool COMMAND [ARGUMENT...]\n"
	      "       vrampool --help | --version | --library-path\n"
	      "\n"
	      "A GPU memory pool for unmodified CUDA programs.\n"
	      "\n"
	      "Commands:\n",
	      out);
	for (size_t i = 0; i < COMMAND_COUNT; i++) {
		if (commands[i].help)
			fprintf(out, "  %-8s %s\n", commands[i].name,
				commands[i].help);
	}
	fputs("\n'vrampool COMMAND --help' lists a command's options.\n", out);
}

static enum cli_status
call(const char *name, char **arguments)
{
	for (size_t i = 0; i < COMMAND_COUNT; i++) {
		if (strcmp(name, commands[i].name) == 0)
			return commands[i].function(arguments);
	}
	cli_say("there is no command '%s'; see 'vrampool --help'", name);
	return CLI_USAGE;
}

static enum cli_status
print_library_path(void)
{
	struct libraries libraries;
	enum cli_status status = libraries_find(&libraries, true, false);
	if (status != CLI_OK)
		return status;

	printf("%s/" POOL_LIBRARY "\n", libraries.folder);
	if (strpbrk(libraries.folder, LOADER_SPECIALS))
		cli_say("warning: LD_PRELOAD cannot take a path with any of '" LOADER_SPECIALS
			"'; use 'vrampool run', or a link to the library");
	free(libraries.folder);
	return CLI_OK;
}

static enum cli_status
dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return CLI_USAGE;
	}
	if (strcmp(argv[1], "--version") == 0) {
		puts("vrampool " VRAMPOOL_VERSION);
		return CLI_OK;
	}
	if (strcmp(argv[1], "--library-path") == 0)
		return print_library_path();
	if (strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0 &&
	    strcmp(argv[1], "help") != 0)
		return call(argv[1], argv + 2);
	if (argc > 2)
		return call(argv[2], (char *[]){"--help", NULL});
	print_help(stdout);
	return CLI_OK;
}

int
main(int argc, char **argv)
{
	enum cli_status status = dispatch(argc, argv);

	if (fflush(stdout) != 0 || ferror(stdout)) {
		cli_say("cannot write the output: %s", strerror(errno));
		return CLI_SYSTEM;
	}
	return status;
}
