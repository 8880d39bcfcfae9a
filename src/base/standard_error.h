/*
 * standard_error.h: whether descriptor 2 is standard error. Once a job has
 * closed it, the next file that the job opens gets that number.
 */
#pragma once

#include <stdbool.h>

/* Call at start-up. Until then, any descriptor 2 counts. */
void standard_error_remember(void);

/* The job has redirected it on purpose. Safe in a child of vfork(). */
void standard_error_note_redirect(void);

/* The one to write to. It is 2, except after the call below. */
int standard_error_descriptor(void);

/* Whether `descriptor`, which is that one or a copy, is standard error. */
bool standard_error_is(int descriptor);

/*
 * For the end of the process. A job may send its standard error into a pipe
 * that it reads itself, as a Jupyter kernel does, and that reader ends with it.
 * This then chooses the job's copy of its first standard error, if it has one.
 */
void standard_error_avoid_own_pipe(void);
void standard_error_stop_avoiding(void);
