/* lifecycle.h: start-up, fork and exit. */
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

/* Reads the settings once. A bad one ends the process with status 78. */
void config_load(void);

/* Says on stderr why a setting cannot be obeyed, and exits with status 78. */
_Noreturn void config_refuse(const char *format, ...)
	__attribute__((format(printf, 1, 2)));

/* CUDA has started: opens the log once, and makes the process active. */
void process_activate(void);

/* Writes the summary, once. It never waits long, and calls no driver. */
void process_finish(void);

/*
 * Background work and a context's end exclude each other. Background work is
 * refused once the process is exiting, and gives way while the count of
 * interruptions is not 0.
 */
extern atomic_uint background_interruptions;
bool background_begin(void);
void background_end(void);
void background_pause(void);
void background_resume(void);

/*
 * Runs `load`, which calls dlopen(), unless the process is exiting. That would
 * run the constructors of a library whose destructors have run already.
 */
void background_load_libraries(void (*load)(void));
