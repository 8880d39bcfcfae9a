/* The calls that end a program without its destructors, and may fail. */
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/config.h"
#include "intercept/libc.h"
#include "process/lifecycle.h"

#if !__GLIBC_PREREQ(2, 34)
int execveat(int folder, const char *path, char *const arguments[],
	     char *const variables[], int flags);
#endif

WRAPS(daemon)
WRAPS(execv)
WRAPS(execve)
WRAPS(execveat)
WRAPS(execvp)
WRAPS(execvpe)
WRAPS(fexecve)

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

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
