/*
 * lines.h: the Python lines that hold a device's tensors. Every function is
 * thread-safe, and takes a leaf lock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/trend.h"
#include "stats/places.h"

#define LINES_SHOWN 8
#define LINES_GROWING_SHOWN 4
#define LINES_INSIDE_SHOWN 3

/* Where a tensor was made. `inside` is a library's line below it, or NULL. */
struct line_source {
	const struct place *line;
	const struct place *inside;
};

/* Each list is largest first, and ends at its size or at a NULL place. */
struct line_item {
	const struct place *place;
	uint64_t live_bytes;
	uint64_t tensors;
	struct line_part {
		const struct place *place;
		uint64_t live_bytes;
	} inside[LINES_INSIDE_SHOWN];
};

enum line_moment {
	LINES_OF_RUN,
	LINES_OF_REFUSAL,
};

struct line_report {
	bool is_on;
	enum line_moment moment;
	uint64_t json_limit_bytes; /* For the log to set. 0 is no limit. */
	/* The line whose tensors have grown most, as "train.py:12", or NULL. */
	const char *leak_line;
	uint64_t peak_bytes;
	struct line_item at_peak[LINES_SHOWN];
	struct line_item now[LINES_SHOWN];
	struct line_item growing[LINES_GROWING_SHOWN];
	struct growth growths[LINES_GROWING_SHOWN];
	struct line_item asked_by; /* Only of a refusal. */
};

/* `find` gives the calling thread's source, or none. Refusals call it. */
void lines_set_finder(struct line_source (*find)(void));

void lines_add_tensor(int ordinal, uint64_t address, uint64_t size_bytes,
		      struct line_source source);

/* An address that was never added is ignored. */
void lines_remove_tensor(uint64_t address);

/* Leaks are judged over steps, and not over time. A restart forgets them all.
 */
void lines_note_step(void);
void lines_restart_steps(void);

/* Python is about to free every tensor. A run's `now` stays as it is. */
void lines_note_exit(void);

/* For a run, this is safe in a signal handler. */
void lines_read(int ordinal, enum line_moment moment,
		struct line_report *report);
