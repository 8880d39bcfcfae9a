/* job.h: starts a program under the preload, and stays out of its way. */
#pragma once

#include "cli/launch/preload.h"

/*
 * Runs the program on our own streams and passes our signals on to it. If it
 * could be started, returns CLI_OK and how it ended, as waitpid gives that.
 */
enum cli_status job_run(const struct preload_choice *choice, char **arguments,
			int *wait_status);

/*
 * Runs the program and ends as it does; returns only if it cannot be started.
 * `afterwards` may be NULL. The program then replaces this process, unless
 * there is something to clean up.
 */
enum cli_status job_become(const struct preload_choice *choice,
			   char **arguments, void (*afterwards)(void));

/* Exits with the same status, or dies of the same signal. */
_Noreturn void job_end_alike(int wait_status);
