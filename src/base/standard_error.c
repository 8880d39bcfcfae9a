#include "base/standard_error.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

#define NO_FILE 0

/* A job redirects its standard error early, while its numbers are low. */
#define SEARCHED_DESCRIPTORS 1024

static _Atomic uint64_t first_file;
static _Atomic uint64_t known_file;
static atomic_int chosen_descriptor = STDERR_FILENO;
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
	standard_error_stop_avoiding();
}

void
standard_error_remember(void)
{
	/* With FD_CLOEXEC it was not inherited, but opened by a constructor. */
	int saved_errno = errno;
	if (fcntl(STDERR_FILENO, F_GETFD) == 0)
		first_file = known_file = file_of(STDERR_FILENO);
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
	uint64_t file = file_of(descriptor);
	if (chosen_descriptor != STDERR_FILENO)
		return file == first_file;
	/* Only a redirection makes it the same file as standard output. */
	return file != NO_FILE && (!owner_pid || file == known_file ||
				   file == file_of(STDOUT_FILENO));
}

int
standard_error_descriptor(void)
{
	return chosen_descriptor;
}

static int
find_descriptor(uint64_t file, int unwanted_mode)
{
	for (int descriptor = 0; descriptor < SEARCHED_DESCRIPTORS;
	     descriptor++) {
		int flags = fcntl(descriptor, F_GETFL);
		if (flags >= 0 && (flags & O_ACCMODE) != unwanted_mode &&
		    file_of(descriptor) == file)
			return descriptor;
	}
	return -1;
}

void
standard_error_avoid_own_pipe(void)
{
	int saved_errno = errno;
	struct stat status;
	uint64_t file = file_of(STDERR_FILENO);
	bool is_own_pipe =
		first_file != NO_FILE && file != first_file &&
		fstat(STDERR_FILENO, &status) == 0 &&
		S_ISFIFO(status.st_mode) &&
		(fcntl(STDERR_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY &&
		find_descriptor(file, O_WRONLY) >= 0;
	int copy = is_own_pipe ? find_descriptor(first_file, O_RDONLY) : -1;
	if (copy >= 0)
		chosen_descriptor = copy;
	errno = saved_errno;
}

void
standard_error_stop_avoiding(void)
{
	chosen_descriptor = STDERR_FILENO;
}
