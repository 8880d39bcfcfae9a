/*
 * Functions whose present names glibc 2.28 lacks. These definitions are hidden,
 * so only the library itself calls them. No header may declare those names
 * here.
 */
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* On both architectures, struct stat is the kernel's own. */
int stat64(const char *path, void *status);
int lstat64(const char *path, void *status);
int fstat64(int file, void *status);
int fstatat64(int folder, const char *path, void *status, int flags);

int
fstatat64(int folder, const char *path, void *status, int flags)
{
	return (int)syscall(SYS_newfstatat, folder, path, status, flags);
}

int
stat64(const char *path, void *status)
{
	return fstatat64(AT_FDCWD, path, status, 0);
}

int
lstat64(const char *path, void *status)
{
	return fstatat64(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int
fstat64(int file, void *status)
{
	return (int)syscall(SYS_fstat, file, status);
}

/* From glibc 2.38 on, its headers send these to forms that also read "0b". */
#define UNRENAME(type, name)                                                   \
	type name(const char *text, char **end, int base);                     \
	type __isoc23_##name(const char *text, char **end, int base);          \
	type __isoc23_##name(const char *text, char **end, int base)           \
	{                                                                      \
		return name(text, end, base);                                  \
	}

UNRENAME(long, strtol)
UNRENAME(long long, strtoll)
UNRENAME(unsigned long, strtoul)
UNRENAME(unsigned long long, strtoull)
