/*
 * arena_wait.h: an arena waits ten seconds for memory before it fails, so the
 * readings of that time show its tensors at the error. Thread-safe.
 */
#pragma once

#include "stats/frameworks.h"

void arena_wait_note(enum framework framework, int device,
		     const struct reading *reading);

/* The live bytes of such a wait that has just ended, or else `peak_bytes`. */
uint64_t arena_wait_live_bytes(enum framework framework, int device,
			       uint64_t peak_bytes);
