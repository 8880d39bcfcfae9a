/* message.h: how any layer tells the user something. */
#pragma once

#include <stdatomic.h>

enum message_level {
	LEVEL_OFF,
	LEVEL_ERROR,
	LEVEL_WARN,
	LEVEL_SUMMARY,
	LEVEL_EVENTS,
	LEVEL_DEBUG,
};

/* Sends messages up to `level` to `sink`. Until then they are dropped. */
void message_set_sink(enum message_level level,
		      void (*sink)(enum message_level level, const char *text));

/* `format` gives one line, with no newline. Frequent warnings thin out. */
void message(enum message_level level, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Warns only the first time that this line runs. */
#define WARN_ONCE(...)                                                         \
	do {                                                                   \
		static atomic_flag warned = ATOMIC_FLAG_INIT;                  \
		if (!atomic_flag_test_and_set(&warned))                        \
			message(LEVEL_WARN, __VA_ARGS__);                      \
	} while (0)
