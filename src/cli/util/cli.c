#include "cli/util/cli.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/util/text.h"

void
cli_out_of_memory(void)
{
	fputs("vrampool: out of host memory\n", stderr);
	exit(CLI_SYSTEM);
}

static void *
or_exit(void *memory)
{
	if (!memory)
		cli_out_of_memory();
	return memory;
}

static char *
format_list(const char *format, va_list arguments)
{
	char *text = NULL;
	return or_exit(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

void
cli_say(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *text = format_list(format, arguments);
	va_end(arguments);

	/* Messages quote files and arguments, which may hold anything. */
	text_clean(text, strlen(text) + 1, text);
	fprintf(stderr, "vrampool: %s\n", text);
	free(text);
}

void *
cli_zeroed(size_t count, size_t size)
{
	return or_exit(calloc(count ? count : 1, size));
}

void *
cli_resize(void *array, size_t count, size_t size)
{
	return or_exit(reallocarray(array, count, size));
}

void *
cli_extend(void *array, size_t count, size_t size)
{
	bool is_full = (count & (count - 1)) == 0;
	return is_full ? cli_resize(array, count ? count * 2 : 1, size) : array;
}

char *
cli_format(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *text = format_list(format, arguments);
	va_end(arguments);
	return text;
}

void
cli_set_variable(const char *name, const char *value)
{
	if ((value ? setenv(name, value, 1) : unsetenv(name)) != 0)
		cli_out_of_memory();
}
