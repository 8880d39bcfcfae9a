/* session.h: one `vrampool replay`, and the plays and searches that it makes.
 */
#pragma once

#include "cli/replay/attempt.h"
#include "cli/replay/print.h"

struct session {
	struct trace trace;
	struct play_settings settings;
	struct preload_choice choice;
	struct replay_report report;
	enum cli_status status; /* Of starting the last attempt. */
	uint64_t quiet_until_us;
	const char *mode_name; /* Under way in a what-if, or NULL. */
};

/* These two leave the last play's outcome in the report. */
void session_play(struct session *session);

/*
 * Sets the report's `smallest_bytes`. `likely_bytes` is a size under which none
 * fits, and which probably does; or 0. Outside a what-if, a last play at the
 * size found writes the log.
 */
void session_search(struct session *session, uint64_t likely_bytes);

/* The size past which a search gives up. */
uint64_t session_bound_bytes(const struct session *session);
