/* self_sleep.h: for a job that has `vrampool sleep` put it to sleep. */
#pragma once

#include "entry_points.h"
#include "marked.h"

/*
 * Runs the command that JOB_COMMAND names, and gives whether the job obeyed in
 * full. Its JSON is in self_sleep_reply until the next call.
 */
bool self_sleep(void);
extern char self_sleep_reply[4096];

/* The number in the reply that has that name. */
uint64_t self_sleep_figure(const char *name);

/* The kernel's count of what a child of fork() would not get. */
uint64_t unforked_bytes(void);
