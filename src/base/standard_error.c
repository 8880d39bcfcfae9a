#include "base/standard_error.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

#define NO_FILE 0

static _Atomic uint64_t known_file;
/* A child of vfork() shares this memory, but has its own descriptors. */
static atomic_int owner_pid;

/* One word, so that a signal handler can replace it whole. */
static uint64_t
file_of(int descriptor)
{
	struct stat status;
	if (fstat(descriptor, &status) != 0)
		return NO_FILE;
	return status.st_dev * UINT64_C(0x9e3779b97f4a7c15) + status.st_ino;
}

static void
take_ownership(void)
{
	owner_pid = getpid();
}

void
standard_error_remember(void)
{
	/* With FD_CLOEXEC it was not inherited, but opened by a constructor. */
	int saved_errno = errno;
	if (fcntl(STDERR_FILENO, F_GETFD) == 0)
		known_file = file_of(STDERR_FILENO);
	take_ownership();
	pthread_atfork(NULL, NULL, take_ownership);
	errno = saved_errno;
}

void
standard_error_note_redirect(void)
{
	if (getpid() == owner_pid)
		known_file = file_of(STDERR_FILENO);
}

bool
standard_error_is(int descriptor)
{
	/* Only a redirection makes it the same file as standard output. */
	uint64_t file = file_of(descriptor);
	return file != NO_FILE && (!owner_pid || file == known_file ||
				   file == file_of(STDOUT_FILENO));
}
