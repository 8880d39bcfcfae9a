/* The calls by which a job redirects its standard error on purpose. */
#undef _FILE_OFFSET_BITS /* It would rename freopen. */
#undef _TIME_BITS

#include <stdio.h>
#include <unistd.h>

#include "base/standard_error.h"
#include "intercept/libc.h"

WRAPS(dup2)
WRAPS(dup3)
WRAPS(freopen)
WRAPS(freopen64)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

static int
note_copy(int from, int result)
{
	if (result == STDERR_FILENO && from != result)
		standard_error_note_redirect();
	return result;
}

EXPORT int
dup2(int from, int to)
{
	return note_copy(from, NEXT(dup2)(from, to));
}

EXPORT int
dup3(int from, int to, int flags)
{
	return note_copy(from, NEXT(dup3)(from, to, flags));
}

static FILE *
note_reopened(FILE *stream)
{
	if (stream && stream == stderr && fileno(stream) == STDERR_FILENO)
		standard_error_note_redirect();
	return stream;
}

EXPORT FILE *
freopen(const char *path, const char *mode, FILE *stream)
{
	return note_reopened(NEXT(freopen)(path, mode, stream));
}

EXPORT FILE *
freopen64(const char *path, const char *mode, FILE *stream)
{
	return note_reopened(NEXT(freopen64)(path, mode, stream));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
