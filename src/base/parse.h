/*
 * parse.h: forgiving readers for settings.
 *
 * Letter case, surrounding spaces or quotes, a carriage return and the locale
 * make no difference. Each reader returns false, and leaves its output alone,
 * unless the whole text is valid.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Copies `text` without surrounding spaces and quotes, if it fits. */
bool parse_trim(const char *text, char *out, size_t capacity);

/* "6G", "6Gi", "6 GiB", "6144mb", "1.5g", "4096": every unit is binary. */
bool parse_bytes(const char *text, uint64_t *bytes);

/* "0.8", "0,8" or "80%", from 0 to 1. */
bool parse_fraction(const char *text, double *fraction);

/* A whole number of milliseconds, "250ms" or "2s"; or -1. */
bool parse_milliseconds(const char *text, int64_t *milliseconds);

/* The index in a NULL-terminated list of words. A '-' stands for '_'. */
bool parse_word(const char *text, const char *const *words, int *index);

/* 1, true, yes or on; 0, false, no or off. */
bool parse_flag(const char *text, bool *flag);
