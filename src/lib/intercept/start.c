/*
 * How the library starts and ends. Nothing happens before CUDA is used.
 *
 * It wraps the C library's calls that end a program without its destructors,
 * and those that redirect standard error. Most of them may be called in a
 * signal handler, or in a child of vfork().
 */
#undef _FILE_OFFSET_BITS /* It would rename freopen. */
#undef _TIME_BITS

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/elf.h"
#include "base/standard_error.h"
#include "common/config.h"
#include "frameworks/environment.h"
#include "intercept/interposer.h"
#include "process/lifecycle.h"

#define EXPORT __attribute__((visibility("default")))

#if !__GLIBC_PREREQ(2, 34)
int execveat(int folder, const char *path, char *const arguments[],
	     char *const variables[], int flags);
#endif

/* clang-format off */
#define FUNCTIONS(X)                                                           \
	X(_exit) X(daemon) X(dup2) X(dup3) X(execv) X(execve) X(execveat)      \
	X(execvp) X(execvpe) X(fexecve) X(freopen) X(freopen64)
/* clang-format on */

#define DEFINE(name) static void *_Atomic next_##name;
FUNCTIONS(DEFINE)

static void *
find(void *_Atomic *next, const char *name)
{
	if (!*next)
		*next = elf_symbol_after((void *)next, name);
	return *next;
}

/* Another preload's, or libc's. */
#define NEXT(name) ((__typeof__(name) *)find(&next_##name, #name))

__attribute__((constructor)) static void
on_load(void)
{
	/* A look-up locks, so it must not be left to those calls. */
#define FIND(name) find(&next_##name, #name);
	FUNCTIONS(FIND)
	process_load();
	if (!config_is_disabled())
		environment_prepare();
}

__attribute__((destructor)) static void
on_unload(void)
{
	interposer_check_at_exit();
	process_finish();
}

/* Workers of Python's multiprocessing leave this way. */
EXPORT void
_exit(int status)
{
	interposer_check_at_exit();
	process_finish();
	void (*next)(int status) = next__exit;
	if (next)
		next(status);
	for (;;)
		syscall(SYS_exit_group, status);
}

EXPORT void
_Exit(int status)
{
	_exit(status);
}

static bool
is_runnable(int folder, const char *path)
{
	return syscall(SYS_faccessat, folder, path, X_OK) == 0;
}

static bool
is_on_path(const char *name)
{
	if (strchr(name, '/'))
		return is_runnable(AT_FDCWD, name);
	const char *folders = getenv("PATH");
	size_t name_bytes = strlen(name) + 1;
	for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
		char path[PATH_MAX];
		size_t length = strcspn(at, ":");
		if (length + 1 + name_bytes <= sizeof(path)) {
			memcpy(path, at, length);
			path[length] = '/';
			memcpy(path + length + (length > 0), name, name_bytes);
			if (is_runnable(AT_FDCWD, path))
				return true;
		}
		at += length;
		if (!*at)
			return false;
	}
}

/* Python tries every folder of PATH, and those misses must end nothing. */
#define FINISH_AND_CALL(may_succeed, call)                                     \
	bool is_finished = process_state == PROCESS_ACTIVE && (may_succeed) && \
			   process_finish_tentatively();                       \
	int result = (call);                                                   \
	if (is_finished)                                                       \
		process_resume();                                              \
	return result

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

/* The parent leaves by libc's own _exit, and the child cannot use CUDA. */
EXPORT int
daemon(int keeps_folder, int keeps_streams)
{
	FINISH_AND_CALL(true, NEXT(daemon)(keeps_folder, keeps_streams));
}

EXPORT int
execv(const char *path, char *const arguments[])
{
	FINISH_AND_CALL(is_runnable(AT_FDCWD, path),
			NEXT(execv)(path, arguments));
}

EXPORT int
execve(const char *path, char *const arguments[], char *const variables[])
{
	FINISH_AND_CALL(is_runnable(AT_FDCWD, path),
			NEXT(execve)(path, arguments, variables));
}

EXPORT int
execvp(const char *name, char *const arguments[])
{
	FINISH_AND_CALL(is_on_path(name), NEXT(execvp)(name, arguments));
}

EXPORT int
execvpe(const char *name, char *const arguments[], char *const variables[])
{
	FINISH_AND_CALL(is_on_path(name),
			NEXT(execvpe)(name, arguments, variables));
}

EXPORT int
fexecve(int file, char *const arguments[], char *const variables[])
{
	FINISH_AND_CALL(file >= 0, NEXT(fexecve)(file, arguments, variables));
}

EXPORT int
execveat(int folder, const char *path, char *const arguments[],
	 char *const variables[], int flags)
{
	__typeof__(execveat) *next = (__typeof__(execveat) *)next_execveat;
	FINISH_AND_CALL(!*path || is_runnable(folder, path),
			next ? next(folder, path, arguments, variables, flags)
			     : (int)syscall(SYS_execveat, folder, path,
					    arguments, variables, flags));
}

enum list_form {
	LIST_PLAIN,
	LIST_SEARCHED,
	LIST_WITH_VARIABLES
};

static int
exec_list(enum list_form form, const char *path, const char *first,
	  va_list rest)
{
	va_list counted;
	va_copy(counted, rest);
	size_t count = 1;
	while (va_arg(counted, char *))
		count++;
	va_end(counted);

	char **arguments = __builtin_alloca((count + 1) * sizeof(char *));
	arguments[0] = (char *)first;
	for (size_t i = 1; i <= count; i++)
		arguments[i] = va_arg(rest, char *);
	if (form == LIST_WITH_VARIABLES)
		return execve(path, arguments, va_arg(rest, char **));
	return form == LIST_SEARCHED ? execvp(path, arguments)
				     : execv(path, arguments);
}

#define EXEC_LIST(name, form)                                                  \
	EXPORT int name(const char *path, const char *first, ...)              \
	{                                                                      \
		va_list rest;                                                  \
		va_start(rest, first);                                         \
		int result = exec_list(form, path, first, rest);               \
		va_end(rest);                                                  \
		return result;                                                 \
	}

EXEC_LIST(execl, LIST_PLAIN)
EXEC_LIST(execlp, LIST_SEARCHED)
EXEC_LIST(execle, LIST_WITH_VARIABLES)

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
