#include "base/message.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* After this many of one kind, a warning shows only when its count doubles. */
#define REPEAT_LIMIT 16
#define KIND_LIMIT 128

static struct {
	const char *_Atomic format;
	_Atomic uint64_t count;
} kinds[KIND_LIMIT];

/* Set once, at start-up. */
static enum message_level highest_level = LEVEL_OFF;
static void (*message_sink)(enum message_level level, const char *text);

void
message_set_sink(enum message_level level,
		 void (*sink)(enum message_level level, const char *text))
{
	message_sink = sink;
	highest_level = level;
}

static uint64_t
count_warning(const char *format)
{
	size_t i = 0;
	for (; i < KIND_LIMIT - 1; i++) {
		const char *known = NULL;
		if (atomic_compare_exchange_strong(&kinds[i].format, &known,
						   format) ||
		    known == format)
			break;
	}
	return ++kinds[i].count;
}

void
message(enum message_level level, const char *format, ...)
{
	if (level > highest_level)
		return;
	uint64_t count = level == LEVEL_WARN ? count_warning(format) : 0;
	bool is_frequent = count >= REPEAT_LIMIT;
	if (is_frequent && (count & (count - 1)) != 0)
		return;

	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	size_t length = strlen(text);
	if (is_frequent)
		snprintf(text + length, sizeof(text) - length,
			 " (%ju like this so far; the next is shown at %ju)",
			 (uintmax_t)count, (uintmax_t)(2 * count));
	message_sink(level, text);
}
