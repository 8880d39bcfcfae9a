/*
 * signature.h: where a kernel's arguments hold pointers. A launch gives only an
 * array of addresses, with no count, sizes or types.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Word `word` of the argument at `position`. Words have 8 bytes. */
struct pointer_place {
	uint16_t position;
	uint16_t word;
};

/* All zeros is a signature without pointers. */
struct signature {
	struct pointer_place *places;
	size_t count;
};

/* Notes that an argument starts with `words` pointers. */
void signature_add(struct signature *signature, size_t position, size_t words);

/* Loads what it takes to read this name. It may drop the driver lock. */
void signature_prepare(const char *name);

/* Reads the parameters' types from a C++ name. False for any other name. */
bool signature_from_name(struct signature *signature, const char *name);

void signature_free(struct signature *signature);
