/* lifecycle.h: start-up, fork and exit. */
#pragma once

/* CUDA has started: opens the log once, and makes the process active. */
void process_activate(void);

/* Writes the summary, once. It never waits long, and calls no driver. */
void process_finish(void);
