/* lifecycle.h: start-up, fork and exit. */
#pragma once

#include <stdbool.h>

/* Notes what the job may change before it starts CUDA. */
void process_load(void);

/* CUDA has started: opens the log once, and makes the process active. */
void process_activate(void);

/*
 * Writes the summary, once. It never waits long, and calls no driver. It does
 * not return if SIGTERM is ending the process.
 */
void process_finish(void);

/*
 * The same before a call that ends the program only if it succeeds, such as
 * exec. After true, call process_resume() if that call returns.
 */
bool process_finish_tentatively(void);
void process_resume(void);
