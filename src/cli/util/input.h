/* input.h: reads a file that the user names, whether or not it is gzipped. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#define INPUT_HEAD_BYTES 512

struct input {
	FILE *file;        /* Gives the content from its start. */
	const char *fault; /* Why a read of `file` has failed, or NULL. */
	size_t head_bytes; /* Fewer than the array's only in a short file. */
	char head[INPUT_HEAD_BYTES];
	size_t given_bytes; /* Of the head. */
	struct gzFile_s *source;
};

/* The descriptor stays the caller's. `input` must not move until its close. */
void input_open(struct input *input, int descriptor);
void input_close(struct input *input);

/*
 * If the content is of a well-known kind that vrampool does not read, a
 * sentence that names it. Otherwise NULL.
 */
const char *input_foreign_kind(const struct input *input);
