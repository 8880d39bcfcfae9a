/* vtable.h: the table of a C++ class's virtual functions. */
#pragma once

#include <stddef.h>

/* An object points past these: an offset, and the class's type. */
#define VTABLE_HEADER_WORDS 2

struct vtable {
	void **words;
	size_t count;
};

/* The one slot that holds a function; NULL if none does, or several do. */
static inline void **
vtable_slot(const struct vtable *table, const void *function)
{
	void **slot = NULL;
	for (size_t i = VTABLE_HEADER_WORDS; i < table->count; i++) {
		if (table->words[i] != function)
			continue;
		if (slot)
			return NULL;
		slot = &table->words[i];
	}
	return slot;
}
