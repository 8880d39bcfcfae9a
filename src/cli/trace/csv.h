/*
 * csv.h: splits delimited text into rows of fields, one row a line.
 *
 * It takes what editors and spreadsheets write: any line ending, a byte order
 * mark, quotes, and spaces round a field. Blank rows are skipped, as are lines
 * that start with # above the first row, which decides between commas,
 * semicolons and tabs. Notes of vrampool's own may be anywhere.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define CSV_MAX_LINE_BYTES 65536
#define CSV_MAX_FIELDS 256

enum csv_status {
	CSV_ROW,
	CSV_END,
	CSV_ERROR,
};

/* Start from all zeroes, with `file` set. The caller owns the file. */
struct csv {
	FILE *file;
	char separator;
	uint64_t line; /* Of the last row or error, from 1. */
	const char *error;
	bool lacks_line_end;  /* The file ends in this row. */
	bool is_continued;    /* As a note of vrampool's above it says. */
	uint64_t lost_events; /* As such notes say. */
	int field_count;
	const char *fields[CSV_MAX_FIELDS]; /* These point into text. */
	char text[CSV_MAX_LINE_BYTES + 1];
};

enum csv_status csv_next_row(struct csv *csv);
