/* text.h: makes text from outside safe to show. */
#pragma once

#include <stddef.h>

/*
 * Copies as many whole characters as fit. Whatever could steer a terminal, or
 * is not UTF-8, becomes '?'. `out` may be `text` itself.
 */
void text_clean(char *out, size_t capacity, const char *text);

/* The number of characters in clean text. */
int text_width(const char *text);
