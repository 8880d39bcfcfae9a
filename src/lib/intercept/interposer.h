/*
 * interposer.h: warns of another library that takes the job's CUDA calls.
 *
 * It may hold a limit of its own, and may call our exports under its locks, so
 * we neither go past it nor call through it.
 */
#pragma once

#include <stdbool.h>

/* Our dlsym sets it, with an atomic store. */
extern bool interposer_dlsym_was_reached;

/* `next_dlsym` has given `found` in place of the driver's function. */
void interposer_note_answer(const void *found, const void *next_dlsym);

/* Call once the process is active. */
void interposer_check(void);

/* Call before the process ends. A library before us may have hidden it all. */
void interposer_check_at_exit(void);
