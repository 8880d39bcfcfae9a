/*
 * arena_error.h: an arena that is full refuses without calling CUDA, so only
 * the exception that ends the job shows it.
 */
#pragma once

/* Call with the GIL as Python exits, after the frameworks' last reading. */
void arena_error_check(void);
