#include "cli/logs/log_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "cli/util/cli.h"
#include "cli/util/input.h"

#define RECORD_OPENING "{\"schema\""
#define TEXT_LOG_PREFIX "vrampool["
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A job's folder may hold data sets too, and a pipe may never end. */
#define MAX_BYTES_BEFORE_A_RECORD (64 * MIB)
/* This bounds the work on a line that is full of broken openings. */
#define MAX_TRIES_A_LINE 16

enum flaw {
	FLAW_OTHER_OUTPUT,
	FLAW_DAMAGED,
	FLAW_TOO_LONG,
	FLAW_TOO_DEEP,
	FLAW_CRLF,
	FLAW_COUNT,
};

static const char *const flaw_texts[FLAW_COUNT] = {
	[FLAW_OTHER_OUTPUT] = "with other output",
	[FLAW_DAMAGED] = "with a record that is cut off or damaged",
	[FLAW_TOO_LONG] = "over the limit of 1 MiB",
	[FLAW_TOO_DEEP] = "nested past the limit of 16 levels",
	[FLAW_CRLF] = "with CRLF line ends",
};

struct reader {
	struct history *history;
	uint64_t line;
	uint64_t records;
	bool is_newer;
	bool has_text_log;
	struct {
		uint64_t lines;
		uint64_t first_line;
		uint64_t last_line;
	} flaws[FLAW_COUNT];
	struct record record;
	char buffer[RECORD_MAX_BYTES];
};

static void
note(struct reader *reader, enum flaw flaw)
{
	if (reader->flaws[flaw].last_line == reader->line)
		return;
	if (reader->flaws[flaw].lines++ == 0)
		reader->flaws[flaw].first_line = reader->line;
	reader->flaws[flaw].last_line = reader->line;
}

static const char *
find(const char *at, const char *end, const char *text)
{
	return memmem(at, (size_t)(end - at), text, strlen(text));
}

static const char *
skip_blanks(const char *at, const char *end)
{
	while (at < end && (*at == ' ' || *at == '\t' || *at == '\r'))
		at++;
	return at;
}

/* Returns where to go on from, which is past `at`. */
static const char *
try_record(struct reader *reader, const char *at, const char *end, int *tries)
{
	size_t length = (size_t)(end - at);
	size_t used_bytes;
	enum record_status status =
		record_parse(&reader->record, at, length, &used_bytes);
	bool has_opening = memcmp(at, RECORD_OPENING,
				  min_u64(length, strlen(RECORD_OPENING))) == 0;

	if (status == RECORD_READ) {
		history_add_record(reader->history, &reader->record);
		reader->records++;
		return at + used_bytes;
	}
	++*tries;
	if (status == RECORD_NEWER)
		reader->is_newer = true;
	else if (status == RECORD_TOO_DEEP)
		note(reader, FLAW_TOO_DEEP);
	else if (status == RECORD_DAMAGED && (has_opening || used_bytes))
		note(reader, FLAW_DAMAGED);
	else
		note(reader, FLAW_OTHER_OUTPUT);

	const char *next = find(at + 1, end, RECORD_OPENING);
	return next ? next : end;
}

/* Launchers put a rank before a line, and writers run into each other. */
static void
read_line(struct reader *reader, const char *at, const char *end)
{
	int tries = 0;

	while ((at = skip_blanks(at, end)) < end && tries < MAX_TRIES_A_LINE &&
	       !reader->is_newer) {
		if (*at == '{') {
			at = try_record(reader, at, end, &tries);
			continue;
		}
		const char *next = find(at, end, RECORD_OPENING);
		if (end - at >= 3 && memcmp(at, BYTE_ORDER_MARK, 3) == 0) {
			at += 3;
			continue;
		}
		note(reader, FLAW_OTHER_OUTPUT);
		if (!reader->has_text_log && reader->records == 0)
			reader->has_text_log = find(at, end, TEXT_LOG_PREFIX);
		at = next ? next : end;
	}
}

/* Returns the number of bytes that it has dealt with. */
static size_t
read_lines(struct reader *reader, size_t length, bool is_last)
{
	const char *at = reader->buffer;
	const char *end = at + length;

	for (const char *stop; (stop = memchr(at, '\n', (size_t)(end - at)));
	     at = stop + 1, reader->line++) {
		if (stop > at && stop[-1] == '\r')
			note(reader, FLAW_CRLF);
		read_line(reader, at, stop);
	}
	if (is_last) {
		read_line(reader, at, end);
		return length;
	}
	if (at > reader->buffer || length < sizeof(reader->buffer))
		return (size_t)(at - reader->buffer);

	/* A progress bar makes one endless line, which a record may end. */
	const char *stop = memrchr(at, '\r', length);
	if (stop)
		read_line(reader, at, stop);
	else
		note(reader, FLAW_TOO_LONG);
	return stop ? (size_t)(stop + 1 - at) : length;
}

static const char *
binary_kind(const char *head, size_t length)
{
	if (memchr(head, '\0', min_u64(length, 256)) &&
	    !find(head, head + length, RECORD_OPENING))
		return "this is a binary file, and no vrampool log or state file";
	return NULL;
}

/* "2 lines with other output (first: line 7); ...", or NULL. */
static char *
describe_flaws(const struct reader *reader)
{
	char *text = NULL;

	for (int flaw = 0; flaw < FLAW_COUNT; flaw++) {
		uint64_t lines = reader->flaws[flaw].lines;
		if (lines == 0)
			continue;
		char *longer = cli_format(
			"%s%s%" PRIu64 " line%s %s (%sline %" PRIu64 ")",
			text ? text : "", text ? "; " : "", lines,
			lines == 1 ? "" : "s", flaw_texts[flaw],
			lines == 1 ? "" : "first: ",
			reader->flaws[flaw].first_line);
		free(text);
		text = longer;
	}
	return text;
}

static enum log_verdict
conclude(const struct reader *reader, const char *name, char **reason)
{
	enum log_verdict verdict = LOG_NOT_OURS;
	char *flaws = describe_flaws(reader);

	if (reader->is_newer) {
		verdict = LOG_FAILED;
		*reason = cli_format(
			"this log has the newer schema %" PRIu64
			", and this vrampool reads schema %d; upgrade vrampool",
			reader->record.schema, RECORD_SCHEMA);
	} else if (reader->records > 0) {
		verdict = LOG_READ;
		if (flaws)
			cli_say("warning: %s: read %" PRIu64
				" record%s, despite %s",
				name, reader->records,
				reader->records == 1 ? "" : "s", flaws);
	} else if (reader->has_text_log) {
		verdict = LOG_UNUSABLE;
		*reason = cli_format(
			"this is a text log, and a report needs JSON; run the job with POOL_LOG_FORMAT=json");
	} else if (flaws) {
		*reason = cli_format(
			"this is no vrampool log: it has no JSON record of ours on a line of its own, but %s",
			flaws);
	} else {
		*reason = cli_format("this file is empty, so it is no log");
	}
	free(flaws);
	return verdict;
}

static enum log_verdict
read_all(struct reader *reader, const struct input *input, const char *name,
	 char **reason)
{
	uint64_t total_bytes = 0;
	size_t length = 0;
	size_t got;
	const char *foreign = input_foreign_kind(input);

	if (foreign) {
		*reason = cli_format("%s", foreign);
		return LOG_NOT_OURS;
	}

	do {
		got = fread(reader->buffer + length, 1,
			    sizeof(reader->buffer) - length, input->file);
		if (got == 0 && input->fault) {
			*reason = cli_format("cannot read: %s", input->fault);
			/* A folder may hold a damaged archive of anything. */
			return reader->records > 0 ? LOG_FAILED : LOG_UNUSABLE;
		}
		length += got;
		const char *kind =
			total_bytes ? NULL
				    : binary_kind(reader->buffer, length);
		if (kind) {
			*reason = cli_format("%s", kind);
			return LOG_NOT_OURS;
		}
		total_bytes += got;

		size_t done = read_lines(reader, length, got == 0);
		length -= done;
		memmove(reader->buffer, reader->buffer + done, length);
		if (reader->records == 0 && !reader->has_text_log &&
		    total_bytes > MAX_BYTES_BEFORE_A_RECORD) {
			*reason = cli_format(
				"this is no vrampool log: its first 64 MiB hold no record");
			return LOG_NOT_OURS;
		}
	} while (got > 0 && !reader->is_newer && !reader->history->is_full);
	return conclude(reader, name, reason);
}

enum log_verdict
log_file_read(struct history *history, int descriptor, const char *name,
	      char **reason)
{
	struct reader *reader = cli_zeroed(1, sizeof(*reader));
	reader->history = history;
	reader->line = 1;
	history->source++;

	struct input input;
	input_open(&input, descriptor);
	enum log_verdict verdict = read_all(reader, &input, name, reason);
	input_close(&input);
	free(reader);
	return verdict;
}
