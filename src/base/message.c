#include "base/message.h"

#include <stdarg.h>
#include <stdio.h>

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

void
message(enum message_level level, const char *format, ...)
{
	if (level > highest_level)
		return;
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	message_sink(level, text);
}
