/*
 * python_frames.h: reads the calling thread's own Python frames, without the
 * GIL.
 *
 * Call everything between gil_keep_frames() and gil_release_frames(). What a
 * frame points to is valid until the caller returns to the interpreter.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "frameworks/python_line_table.h"

/* A Python string: `length` code points, each of `width` bytes. */
struct python_text {
	const void *data;
	size_t length;
	unsigned width;
};

/* Zero it before the first python_frames_next(). */
struct python_frame {
	struct python_text path;
	struct python_text function;
	int64_t offset_bytes; /* Of the instruction that it is at. */
	const char *raw;
	const char *code;
};

/* Moves outwards from the innermost frame. False if none is left or known. */
bool python_frames_next(struct python_frame *frame);

struct python_position python_frame_position(const struct python_frame *frame);

/* A method's first argument, as a number that is only for comparing. */
uintptr_t python_frame_self(const struct python_frame *frame);

/* The minor version of Python 3, once a frame has been read. */
int python_frames_version(void);

/* Writes UTF-8, or a path's own bytes. Of a long text it keeps the end. */
void python_text_copy(struct python_text text, char *out, size_t capacity);
