/* gate_bypass.h: signs that the job can reach the driver without the gate. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum bypass_kind {
	BYPASS_NO_STUB,
	BYPASS_UNKNOWN_ABI, /* The subject is the function's name. */
	BYPASS_INTERPOSER,  /* The subject is the library's. */
	BYPASS_RUNTIME,
};

/* The first one stands for good. `subject` is copied, and may be NULL. */
void gate_bypass_note(enum bypass_kind kind, const char *subject);

/*
 * Looks at the notes, and at how each loaded library's imports are bound. If
 * there is a sign, `text` gets a clause that can follow "because".
 */
bool gate_bypass_find(char *text, size_t capacity);
