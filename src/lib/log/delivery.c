#include "log/delivery.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/message.h"
#include "base/trace_notes.h"

static const char *
reason_of(int error)
{
	return error == EAGAIN || error == 0      ? "it was too slow"
	       : error == ENXIO || error == EPIPE ? "it has no reader"
						  : strerror(error);
}

/* NULL is stderr. A note is short, so a pipe takes it whole or not at all. */
__attribute__((format(printf, 3, 4))) static int
write_note(struct delivery *delivery, struct output *to, const char *format,
	   ...)
{
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	struct buffer out;
	buffer_init(&out);
	delivery->format_note(&out, text);
	size_t done_bytes = 0;
	int error = output_write(to, out.text, out.length, &done_bytes);
	buffer_destroy(&out);
	return error;
}

static int
write_header(struct delivery *delivery)
{
	struct buffer out;
	buffer_init(&out);
	if (delivery->has_written)
		delivery->format_note(&out, TRACE_NOTE_CONTINUED);
	buffer_add(&out, "%s", delivery->header);
	size_t done_bytes = 0;
	int error = output_write(&delivery->file, out.text, out.length,
				 &done_bytes);
	buffer_destroy(&out);
	if (!error && delivery->has_written)
		message(LEVEL_WARN,
			"%s %s was moved, removed or emptied; it goes on without its earlier events",
			delivery->setting, delivery->file.path);
	return error;
}

static int
prepare_file(struct delivery *delivery, struct record *record)
{
	struct output *file = &delivery->file;
	char wanted[PATH_MAX];
	memcpy(wanted, file->path, sizeof(wanted));
	int error = output_prepare(file);
	if (strcmp(wanted, file->path) != 0)
		message(LEVEL_WARN, "%s has a trace already; writing %s",
			wanted, file->path);
	if (error || !file->is_new)
		return error;

	if (delivery->header)
		error = write_header(delivery);
	else
		record->file_bytes = 0;
	file->is_new = error != 0;
	return error;
}

static int
tell_of_losses(struct delivery *delivery, struct output *to)
{
	int error = 0;
	if (delivery->lost_count > 0)
		error = write_note(
			delivery, to, "%" PRIu64 "%s", delivery->lost_count,
			delivery->header ? TRACE_NOTE_LOST
					 : " records were lost here");
	if (error)
		return error;
	delivery->lost_count = 0;
	if (to && delivery->diverted_count > 0)
		error = write_note(
			delivery, to,
			"%" PRIu64
			" records went to stderr while this file could not be written",
			delivery->diverted_count);
	if (to && !error)
		delivery->diverted_count = 0;
	return error;
}

static int
write_to_file(struct delivery *delivery, struct record *record)
{
	delivery->is_on_stderr = false;
	int error = prepare_file(delivery, record);
	if (!error)
		error = tell_of_losses(delivery, &delivery->file);
	if (!error)
		error = output_write(&delivery->file, record->text,
				     record->length, &record->file_bytes);
	delivery->has_written |= record->file_bytes > 0;
	if (!error && record->length > 0)
		delivery->has_warned = false;
	return error;
}

static int
write_to_stderr(struct delivery *delivery, struct record *record,
		int file_error)
{
	delivery->is_on_stderr = true;
	int error = 0;
	if (file_error && !delivery->has_warned) {
		error = write_note(delivery, NULL,
				   "cannot write %s %s (%s); using stderr",
				   delivery->setting, delivery->file.path,
				   reason_of(file_error));
		delivery->has_warned = !error;
	}
	if (!error && record->stderr_bytes == 0)
		error = tell_of_losses(delivery, NULL);
	if (!error)
		error = output_write(NULL, record->text, record->length,
				     &record->stderr_bytes);
	if (!error)
		delivery->diverted_count += record->count;
	return error;
}

static void
count_lost(struct delivery *delivery, uint64_t count)
{
	delivery->lost_count += count;
	delivery->given_up_count += count;
}

int
delivery_write(struct delivery *delivery, struct record *record)
{
	if (delivery->header && record->lost_before > 0)
		message(LEVEL_WARN,
			"%s %s fell behind; %" PRIu64 " events were lost",
			delivery->setting, delivery->file.path,
			record->lost_before);
	delivery->lost_count += record->lost_before;
	record->lost_before = 0;

	/* A record that has begun on stderr ends there, if it can. */
	if (!*delivery->file.path || record->stderr_bytes > 0) {
		int error = write_to_stderr(delivery, record, 0);
		if (error && error != EAGAIN)
			record->stderr_bytes = 0;
		return error;
	}
	int error = write_to_file(delivery, record);
	if (!error || error == EAGAIN)
		return error;
	if (!delivery->header)
		return write_to_stderr(delivery, record, error);
	if (!delivery->has_warned)
		message(LEVEL_WARN,
			"cannot write %s %s (%s); its events wait in memory",
			delivery->setting, delivery->file.path,
			reason_of(error));
	delivery->has_warned = true;
	return error;
}

void
delivery_wait(struct delivery *delivery, int limit_ms)
{
	output_wait(delivery->is_on_stderr ? NULL : &delivery->file, limit_ms);
}

bool
delivery_give_up(struct delivery *delivery, struct record *record, int error)
{
	if (!delivery->header && !delivery->is_on_stderr &&
	    write_to_stderr(delivery, record, error) == 0)
		return true;
	uint64_t count = record->count;
	for (size_t i = 0; delivery->header && i < record->file_bytes; i++)
		count -= record->text[i] == '\n';
	if (delivery->given_up_count == 0)
		delivery->loss_error = error;
	count_lost(delivery, record->lost_before + count);
	return false;
}

void
delivery_finish(struct delivery *delivery, uint64_t lost_count)
{
	count_lost(delivery, lost_count);
	struct record empty = {.text = ""};
	if (*delivery->file.path &&
	    delivery->lost_count + delivery->diverted_count > 0)
		write_to_file(delivery, &empty);
	if (!delivery->header)
		tell_of_losses(delivery, NULL);
	else if (delivery->given_up_count > 0)
		message(LEVEL_WARN,
			"%s %s lacks its last %" PRIu64 " events (%s)",
			delivery->setting, delivery->file.path,
			delivery->given_up_count,
			reason_of(delivery->loss_error));
	delivery->given_up_count = 0;
}
