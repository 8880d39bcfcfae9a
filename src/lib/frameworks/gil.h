/*
 * gil.h: lets one thread of ours into the interpreter, but never while that
 * shuts down or forks. A thread that takes the GIL during shutdown aborts the
 * process, and one that is inside a framework at a fork hangs the child.
 */
#pragma once

#include <stdbool.h>

/*
 * Returns false if `look_up` finds no running interpreter. `last_look` is
 * called with the GIL, on the job's thread, as the interpreter begins to end.
 */
bool gil_open(void *(*look_up)(const char *name), void (*last_look)(void));

/* Takes the GIL. After false there is nothing to undo. */
bool gil_enter(void);
void gil_leave(void);

/*
 * For any thread, with or without the GIL: keeps the interpreter from freeing
 * that thread's frames. It never waits. After false there is nothing to undo.
 */
bool gil_keep_frames(void);
void gil_release_frames(void);

/* For good: the interpreter is ending, or this is a forked child. */
bool gil_is_closed(void);

/* With the GIL: whether the interpreter is ending on an uncaught Ctrl-C. */
bool gil_was_interrupted(void);
