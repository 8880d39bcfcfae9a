/* text.h: makes text from outside safe to show. */
#pragma once

#include <stddef.h>

/* The length of the well-formed UTF-8 sequence at `at`, or 0. */
int text_character_length(const unsigned char *at);

/*
 * Copies as many whole characters as fit. Whatever could steer a terminal, or
 * is not UTF-8, becomes '?'. `out` may be `text` itself.
 */
void text_clean(char *out, size_t capacity, const char *text);

/* The number of characters in clean text. */
int text_width(const char *text);
