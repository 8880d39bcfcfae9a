/*
 * python_line_table.h: finds an instruction's line in a code object's table.
 *
 * PyCode_Addr2Line() would do it, but in some versions it also reads what a
 * debugger on another thread may be writing.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct python_position {
	int minor; /* The version of Python 3, which decides the format. */
	int first_line;
	const uint8_t *table;
	size_t table_bytes;
	int64_t offset_bytes; /* Of the instruction. */
};

/* 0 if the instruction has no line. Any bytes will do as a table. */
int python_line_of(const struct python_position *position);
