/*
 * A preload that shows the job another machine. The folder that OTHER_ROOT
 * names stands in for the root, for the figures of the host's memory and for
 * the paths of open devices.
 */
#include <linux/fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/types.h>

/* No header may declare these, since each has its own parameter names. */
long syscall(long number, ...);
int open64(const char *path, int flags, ...);
ssize_t readlinkat(int folder, const char *path, char *text, size_t capacity);

static bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

int
open64(const char *path, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	int mode = va_arg(rest, int);
	va_end(rest);
	char other[1024];
	const char *root = getenv("OTHER_ROOT");
	if (root && (starts_with(path, "/proc/meminfo") ||
		     starts_with(path, "/proc/self/cgroup") ||
		     starts_with(path, "/sys/fs/cgroup"))) {
		snprintf(other, sizeof(other), "%s%s", root, path);
		path = other;
	}
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

ssize_t
readlinkat(int folder, const char *path, char *text, size_t capacity)
{
	char target[1024] = "";
	if (syscall(SYS_readlinkat, folder, path, target, sizeof(target) - 1) <
	    0)
		return -1;
	const char *root = getenv("OTHER_ROOT");
	const char *shown =
		target + (root && starts_with(target, root) ? strlen(root) : 0);
	size_t length = strnlen(shown, capacity);
	memcpy(text, shown, length);
	return (ssize_t)length;
}
