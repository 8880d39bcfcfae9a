/* table.h: prints rows of text in aligned columns. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#define TABLE_MAX_COLUMNS 16

/*
 * Start from all zeroes, with `headings` set. That list ends with NULL, and a
 * heading that starts with '>' aligns its column to the right.
 */
struct table {
	const char *const *headings;
	char **cells; /* Owned, row by row. */
	size_t count;
};

/* Adds the next cell. Each row must be filled. */
void table_add(struct table *table, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Prints the table, and frees its cells. */
void table_finish(struct table *table, FILE *out, const char *indent);
