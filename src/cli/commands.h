/* commands.h: the subcommands. Each gets the arguments after its own name. */
#pragma once

#include "cli/util/cli.h"

/* What replay starts under the preload. It is no part of the interface. */
#define PLAYER_COMMAND "internal-player"

enum cli_status run_command(char **arguments);
enum cli_status replay_command(char **arguments);
enum cli_status report_command(char **arguments);
enum cli_status top_command(char **arguments);
enum cli_status metrics_command(char **arguments);
enum cli_status doctor_command(char **arguments);
enum cli_status release_command(char **arguments);
enum cli_status limit_command(char **arguments);
enum cli_status sleep_command(char **arguments);
enum cli_status wake_command(char **arguments);
enum cli_status player_command(char **arguments);
