#include "cli/trace/csv.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/trace_notes.h"
#include "base/units.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define SEPARATORS ",;\t"

static enum csv_status
fail(struct csv *csv, const char *error)
{
	csv->error = error;
	return CSV_ERROR;
}

/* Completes a line ending that began with a carriage return. */
static void
skip_line_feed(FILE *file)
{
	int next = getc_unlocked(file);
	if (next != '\n' && next != EOF)
		ungetc(next, file);
}

static enum csv_status
read_line(struct csv *csv)
{
	size_t length = 0;
	int byte;

	csv->line++;
	while ((byte = getc_unlocked(csv->file)) != EOF && byte != '\n' &&
	       byte != '\r') {
		if (byte == '\0')
			return fail(
				csv,
				"this line has a NUL byte, so the file is binary, damaged or UTF-16; save it as UTF-8 text");
		if (length == CSV_MAX_LINE_BYTES)
			return fail(csv, "this line is longer than 64 KiB");
		csv->text[length++] = (char)byte;
	}
	csv->text[length] = '\0';
	csv->lacks_line_end = byte == EOF;
	if (byte == '\r')
		skip_line_feed(csv->file);
	if (ferror(csv->file))
		return fail(csv, strerror(errno));
	return byte == EOF && length == 0 ? CSV_END : CSV_ROW;
}

/* The length of the blank character at `at`, or 0. */
static size_t
blank_length(const char *at, char separator)
{
	if (*at == ' ' || (*at == '\t' && separator != '\t'))
		return 1;
	return strncmp(at, NO_BREAK_SPACE, 2) == 0 ? 2 : 0;
}

static char *
skip_blanks(char *at, char separator)
{
	for (size_t length; (length = blank_length(at, separator));)
		at += length;
	return at;
}

/* Cuts the blanks off both ends. */
static char *
trim(char *text)
{
	char *start = skip_blanks(text, 0);
	char *end = start;
	for (char *at = start; *at; at = skip_blanks(end, 0))
		end = at + 1;
	*end = '\0';
	return start;
}

/* The commonest candidate outside quotes, since a name may hold another. */
static char
guess_separator(const char *line)
{
	size_t counts[sizeof(SEPARATORS) - 1] = {0};
	size_t best = 0;
	bool quoted = false;

	for (; *line; line++) {
		const char *candidate = strchr(SEPARATORS, *line);
		quoted ^= *line == '"';
		if (candidate && !quoted)
			counts[candidate - SEPARATORS]++;
	}
	for (size_t i = 1; i < sizeof(SEPARATORS) - 1; i++) {
		if (counts[i] > counts[best])
			best = i;
	}
	return SEPARATORS[best];
}

/*
 * Rewrites the quoted field at `field` without its quotes. Returns what follows
 * the closing quote, or NULL if there is none.
 */
static char *
unquote(char *field)
{
	char *to = field;
	for (char *from = field + 1; *from; from++) {
		if (*from == '"' && *++from != '"') {
			*to = '\0';
			return from;
		}
		*to++ = *from;
	}
	return NULL;
}

static enum csv_status
split(struct csv *csv, char *at)
{
	csv->field_count = 0;
	for (bool more = true; more; at++) {
		if (csv->field_count == CSV_MAX_FIELDS)
			return fail(csv, "this line has more than 256 fields");

		char *field = skip_blanks(at, csv->separator);
		if (*field == '"') {
			at = unquote(field);
			if (!at)
				return fail(
					csv,
					"a quote is not closed on this line");
			at = skip_blanks(at, csv->separator);
			if (*at && *at != csv->separator)
				return fail(
					csv,
					"there is text after a closing quote");
		} else {
			at = strchrnul(field, csv->separator);
		}
		more = *at != '\0';
		*at = '\0';
		csv->fields[csv->field_count++] = trim(field);
	}
	return CSV_ROW;
}

static bool
holds_no_data(const struct csv *csv, char *line)
{
	/*
	 * Excel reads "sep=;" as a hint, so some programs write it. Past the
	 * first row, either of these could be the start of a field.
	 */
	if (!csv->separator &&
	    (strncasecmp(line, "sep=", 4) == 0 || *skip_blanks(line, 0) == '#'))
		return true;
	return line[strspn(line, SEPARATORS " \"" NO_BREAK_SPACE)] == '\0';
}

static bool
take_note(struct csv *csv, const char *line)
{
	if (strncmp(line, TRACE_NOTE_PREFIX, strlen(TRACE_NOTE_PREFIX)) != 0)
		return false;
	char *rest;
	uint64_t count = strtoull(line + strlen(TRACE_NOTE_PREFIX), &rest, 10);
	if (strstr(rest, TRACE_NOTE_LOST) == rest)
		csv->lost_events += min_u64(count, UINT32_MAX);
	csv->is_continued |= strstr(rest, TRACE_NOTE_CONTINUED) == rest;
	return true;
}

enum csv_status
csv_next_row(struct csv *csv)
{
	enum csv_status status;

	while ((status = read_line(csv)) == CSV_ROW) {
		char *line = csv->text;
		while (strncmp(line, BYTE_ORDER_MARK, 3) == 0)
			line += 3;
		if (take_note(csv, line) || holds_no_data(csv, line))
			continue;
		if (!csv->separator)
			csv->separator = guess_separator(line);
		return split(csv, line);
	}
	return status;
}
