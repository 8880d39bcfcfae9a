/*
 * background_lock.h: keeps background work apart from a context's end and from
 * exit. That work gives way while the count of interruptions is not 0.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

extern atomic_uint background_interruptions;

/* False, with nothing to undo, once the process is exiting. */
bool background_begin(void);
bool background_begin_on(int device); /* For work on that one alone. */
void background_end(void);
bool background_is_mine(void); /* Whether this thread is between those. */

/*
 * It begins even at exit. While a context is ending it asks `is_needless` again
 * and again, and gives false, with nothing to undo, once that holds.
 */
bool background_begin_unless(bool (*is_needless)(void));

/* These bracket the end of a context. Several may end at once. */
void background_pause(int device);
void background_resume(int device);
bool background_is_paused_by_me(void); /* Whether this thread is between. */

/* Refuses all further work, and may wait a bounded time for what has begun. */
void background_stop(bool waits);
bool background_is_stopped(void);

/*
 * Runs `load`, which calls dlopen(), unless the process is exiting. That would
 * run the constructors of a library whose destructors have run already.
 */
void background_load_libraries(void (*load)(void));
