/*
 * control.h: a command's request to a running job, and the job's reply. Both
 * travel in the job's state file, where any field may be damaged.
 *
 * A command renews its request for as long as it waits, so that of a killed one
 * expires. Whoever clears the serial has the request: the job to carry it out,
 * or the command to withdraw it.
 */
#pragma once

#include <stdbool.h>

#include "base/options.h"
#include "base/state_layout.h"

#define CONTROL_LEASE_MS 2000
#define CONTROL_MOST_WAIT_MS (24 * 3600 * 1000)

/* In place of a size, it brings back the job's own cap and floor. */
#define CONTROL_OWN_LIMIT "default"

/* Releases differ on the two sides, so these lists only grow at their ends. */
enum control_verb {
	CONTROL_RELEASE = 1,
	CONTROL_LIMIT,
	CONTROL_SLEEP,
	CONTROL_WAKE,
};

/* Why memory is still on the card after a release. */
enum left_reason {
	LEFT_LIVE,
	LEFT_STRANDED,
	LEFT_PENDING,
	LEFT_IN_CACHE,
	LEFT_IN_DRIVER_POOL,
	LEFT_REASON_COUNT,
};

#define CONTROL_REASON_LIMIT 16

struct control_request {
	uint64_t serial;
	uint32_t verb;
	uint32_t wait_ms; /* For room to wake. */
	char limit[STATE_LIMIT_TEXT_BYTES];
};

struct control_reply {
	uint32_t is_asleep;
	uint32_t was_asleep;
	uint64_t released_bytes;
	uint64_t floor_bytes; /* That a release has ended. */
	uint64_t moved_bytes;
	uint64_t sleeping_bytes;
	uint64_t duration_ms;
	uint64_t slept_ms;
	uint64_t waited_ms;
	/* By enum stay_reason after a sleep, and else by enum left_reason. */
	uint64_t staying_bytes[CONTROL_REASON_LIMIT];
	char obstacle[384]; /* It follows "because". Empty if the job obeyed. */
	char remark[384];   /* A sentence on what is left, or empty. */
};

/*
 * The same number for all processes to which a pid means the same: those of one
 * boot of one host, in one pid namespace. It is never 0.
 */
uint64_t control_pid_scope(void);
#define CONTROL_SCOPE_UNKNOWN 1

/* Whether the file's pid means here what it means to the file's process. */
bool control_shares_pids(const struct state_file *file);

/* Reads a command's SIZE. CONTROL_OWN_LIMIT gives limits that are not set. */
bool control_parse_limit(const char *text, struct limits *limits);

/* When a lease that is taken now ends, and whether one still runs. */
uint64_t control_new_lease(void);
bool control_lease_runs(uint64_t end_unix_ms);

/* These three are the job's. A request that is taken has a terminated text. */
bool control_take(struct state_file *file, struct control_request *request);
bool control_is_awaited(const struct state_file *file);
void control_write_reply(struct state_file *file, uint64_t serial,
			 const struct control_reply *reply);

/* These three are the command's, while it has the turn. */
void control_post(struct state_file *file,
		  const struct control_request *request);
bool control_withdraw(struct state_file *file, uint64_t serial);
bool control_read_reply(const struct state_file *file, uint64_t serial,
			struct control_reply *reply);
