/*
 * delivery.h: takes a record to its file, or else to stderr, and tells the
 * reader of what is missing. One thread uses a delivery at a time.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/output.h"

struct record {
	const char *text;
	size_t length;
	uint64_t count; /* Where there is a header, this is its lines. */
	uint64_t lost_before;
	/* How much has gone to each place. */
	size_t file_bytes;
	size_t stderr_bytes;
};

struct delivery {
	struct output file; /* With no path, all goes to stderr. */
	const char *setting;
	/*
	 * The first line of each file, or NULL. Lines that need a header cannot
	 * go to stderr, so they wait for their file, and the log is warned.
	 */
	const char *header;
	/* Makes a line that tells the file's reader something. */
	void (*format_note)(struct buffer *out, const char *text);

	/* The rest starts zeroed. */
	bool has_written;
	bool has_warned; /* Of the present failure. */
	bool is_on_stderr;
	/* What the file has yet to be told. */
	uint64_t lost_count;
	uint64_t diverted_count;
	/* Since the last delivery_finish(), and the first reason. */
	uint64_t given_up_count;
	int loss_error;
};

/* Gives 0, or an errno value after which it can be tried again. */
int delivery_write(struct delivery *delivery, struct record *record);

/* After EAGAIN: waits until there is room, or that long. */
void delivery_wait(struct delivery *delivery, int limit_ms);

/* Tries stderr once more, where that is allowed. False if it is lost. */
bool delivery_give_up(struct delivery *delivery, struct record *record,
		      int error);

/* Tells of all that was lost, with `lost_count` more. */
void delivery_finish(struct delivery *delivery, uint64_t lost_count);
