#include "frameworks/python_line_table.h"

#include <limits.h>

#define INSTRUCTION_BYTES 2

/* The kinds of entry from 3.11 on. Those below these stay on the same line. */
enum {
	ENTRY_SAME_LINE = 10, /* The next two go one and two lines on. */
	ENTRY_NO_COLUMNS = 13,
	ENTRY_LONG,
	ENTRY_NO_LINE,
};

/* Pairs: the distance to the next instructions, and their change of line. */
static int64_t
line_in_3_9(const struct python_position *at)
{
	int64_t line = at->first_line;
	int64_t start = 0;
	for (size_t i = 0; i + 1 < at->table_bytes; i += 2) {
		start += at->table[i];
		if (start > at->offset_bytes)
			break;
		line += (int8_t)at->table[i + 1];
	}
	return line;
}

/* Pairs: the length of some instructions, and their change of line. */
static int64_t
line_in_3_10(const struct python_position *at)
{
	int64_t line = at->first_line;
	int64_t end = 0;
	for (size_t i = 0; i + 1 < at->table_bytes; i += 2) {
		int8_t change = (int8_t)at->table[i + 1];
		line += change == INT8_MIN ? 0 : change;
		end += at->table[i];
		if (end > at->offset_bytes)
			return change == INT8_MIN ? 0 : line;
	}
	return 0;
}

/* Six bits a byte, low ones first. The lowest bit of all is the sign. */
static int64_t
signed_number(const struct python_position *at, size_t index)
{
	int64_t value = 0;
	for (int shift = 0; index < at->table_bytes && shift < 36; shift += 6) {
		value |= (int64_t)(at->table[index] & 63) << shift;
		if (!(at->table[index++] & 64))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* An entry's first byte, and no other, has its top bit set. */
static int64_t
line_from_3_11(const struct python_position *at)
{
	int64_t line = at->first_line;
	int64_t end = 0;
	for (size_t i = 0; i < at->table_bytes; i++) {
		if (!(at->table[i] & 128))
			continue;
		int kind = at->table[i] >> 3 & 15;
		if (kind == ENTRY_NO_COLUMNS || kind == ENTRY_LONG)
			line += signed_number(at, i + 1);
		else if (kind > ENTRY_SAME_LINE && kind < ENTRY_NO_COLUMNS)
			line += kind - ENTRY_SAME_LINE;
		end += (int64_t)((at->table[i] & 7) + 1) * INSTRUCTION_BYTES;
		if (end > at->offset_bytes)
			return kind == ENTRY_NO_LINE ? 0 : line;
	}
	return 0;
}

int
python_line_of(const struct python_position *position)
{
	if (position->offset_bytes < 0)
		return 0;
	int64_t line = position->minor == 9    ? line_in_3_9(position)
		       : position->minor == 10 ? line_in_3_10(position)
					       : line_from_3_11(position);
	return line > 0 && line <= INT_MAX ? (int)line : 0;
}
