/*
 * buffer.h: builds one record, so that it can be written in one piece.
 *
 * It does not use malloc(), because the summary may be written from _exit() in
 * a signal handler.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct buffer {
	char *text;
	size_t length;
	size_t capacity;
	bool is_cut; /* The host had no memory for all of it. */
	char built_in[2048];
};

void buffer_init(struct buffer *buffer);
void buffer_destroy(struct buffer *buffer);
void buffer_add(struct buffer *buffer, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
