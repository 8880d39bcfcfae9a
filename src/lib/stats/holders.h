/* holders.h: which library is making the current call. */
#pragma once

#include "stats/counters.h"

/*
 * The job's return address, set by the outermost hook of an allocation and
 * cleared when it returns.
 */
extern _Thread_local const void *holders_caller
	__attribute__((tls_model("initial-exec")));

/* This thread's latest caller that was looked up, and its holder. */
struct holders_memory {
	const void *caller;
	uint8_t holder;
};

extern _Thread_local struct holders_memory holders_latest
	__attribute__((tls_model("initial-exec")));

/* Brings holders_latest up to date. */
void holders_look_up(void);

static inline struct origin
holders_origin(enum route route)
{
	if (holders_latest.caller != holders_caller)
		holders_look_up();
	return (struct origin){holders_latest.holder, (uint8_t)route};
}

/* File names, by holder. An entry is set before its number is given out. */
extern char holders_names[HOLDER_LIMIT][HOLDER_NAME_BYTES];
