/* config.h: the process's settings, and whether it is being served. */
#pragma once

#include <stdatomic.h>

#include "base/options.h"

enum process_state {
	PROCESS_NEW,     /* CUDA has not started. */
	PROCESS_ACTIVE,  /* The pool serves the job. */
	PROCESS_PASSIVE, /* Disabled, or forked after CUDA started. */
};

extern _Atomic enum process_state process_state;

/* Constant once config_load() has returned. */
extern struct options settings;

/* Remembers the settings, for a job that clears its environment. */
void config_remember_environment(void);

/* Whether POOL_DISABLE is set. This reports no bad setting. */
bool config_is_disabled(void);

/* Whether POOL_SLEEP or POOL_SPILL is on. Nor does this. */
bool config_moves_live_pages(void);

/* Reads the settings once. A bad one ends the process with status 78. */
void config_load(void);

/* Says on stderr why a setting cannot be obeyed, and exits with status 78. */
_Noreturn void config_refuse(const char *format, ...)
	__attribute__((format(printf, 1, 2)));
