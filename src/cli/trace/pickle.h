/*
 * pickle.h: reads the plain data of a Python pickle, of protocol 2 to 5.
 *
 * A pickle is a program for a stack machine. This one has only the instructions
 * that build numbers, strings, lists and dictionaries, so a file that imports
 * or calls anything is refused, and nothing in a file is ever executed.
 */
#pragma once

#include <stdio.h>

#include "cli/trace/trace.h"

#define PICKLE_FIRST_BYTE 0x80
#define PICKLE_MAX_VALUES (UINT32_C(1) << 27)
#define PICKLE_MAX_DEPTH 64

enum pickle_kind {
	PICKLE_OTHER,   /* None, a float or bytes. */
	PICKLE_INTEGER, /* Or a truth value. */
	PICKLE_STRING,
	PICKLE_LIST,       /* Or a tuple. */
	PICKLE_DICTIONARY, /* Its items are keys and values in turn. */
};

struct pickle_value {
	enum pickle_kind kind;
	uint32_t length; /* Of a string, or in items. */
	union {
		uint64_t integer; /* A negative one wraps round. */
		const char *text; /* It has no terminator. */
		uint32_t *items;  /* Indices of values. They may form cycles. */
	};
};

struct pickle {
	unsigned char *bytes; /* Owned. */
	size_t size_bytes;
	struct pickle_value *values; /* Owned, with their items. */
	uint32_t value_count;
	const struct pickle_value *root;
};

/* Whether or not it succeeds, the caller destroys the pickle. */
bool pickle_read(FILE *file, struct pickle *pickle, struct trace_error *error);
void pickle_destroy(struct pickle *pickle);

static inline const struct pickle_value *
pickle_item(const struct pickle *pickle, const struct pickle_value *value,
	    uint32_t index)
{
	return &pickle->values[value->items[index]];
}

/* A dictionary's member that is an integer, or else `fallback`. */
uint64_t pickle_integer(const struct pickle *pickle,
			const struct pickle_value *dictionary, const char *key,
			uint64_t fallback);

bool pickle_is_text(const struct pickle_value *value, const char *text);

/* A dictionary's member of that kind, among its first 32; or NULL. */
const struct pickle_value *pickle_member(const struct pickle *pickle,
					 const struct pickle_value *dictionary,
					 const char *key,
					 enum pickle_kind kind);
