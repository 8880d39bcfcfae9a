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

/* Whether `descriptor`, which is 2 or a copy of it, is standard error. */
bool standard_error_is(int descriptor);
