/*
 * attempt.h: plays a trace in a new process, under the preload.
 *
 * Each attempt needs a fresh pool and fresh cards. The events and the result
 * pass through shared memory, so a trace is read once, and may be a pipe.
 */
#pragma once

#include "cli/launch/preload.h"
#include "cli/replay/player.h"

/*
 * Returns CLI_OK if `result` says how the play went. If the player is
 * interrupted or killed, this process ends in the same way.
 */
enum cli_status attempt_play(const struct trace *trace,
			     const struct play_settings *settings,
			     const struct preload_choice *choice,
			     struct play_result *result);
