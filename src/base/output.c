#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A reader that has stalled for this long loses the record. */
#define STALL_LIMIT_MS 2000

int
output_avoid_standard(int file)
{
	if (file < 0 || file > STDERR_FILENO)
		return file;
	int moved = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	close(file);
	return moved;
}

static int
open_for_append(const char *path, struct stat *status)
{
	/* Non-blocking, or a pipe with no reader would stop the job. */
	int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK |
		    O_NOCTTY;
	int descriptor = output_avoid_standard(open(path, flags, 0666));
	if (descriptor >= 0 && fstat(descriptor, status) != 0) {
		close(descriptor);
		return -1;
	}
	return descriptor;
}

static int
open_output(struct output *output, bool is_alone)
{
	struct stat status;
	int descriptor = open_for_append(output->path, &status);
	if (descriptor < 0)
		return errno;
	if (is_alone && S_ISREG(status.st_mode) &&
	    ((flock(descriptor, LOCK_EX | LOCK_NB) != 0 &&
	      errno == EWOULDBLOCK) ||
	     lseek(descriptor, 0, SEEK_END) > 0)) {
		close(descriptor);
		return EEXIST;
	}
	output->descriptor = descriptor;
	output->device = status.st_dev;
	output->inode = status.st_ino;
	return 0;
}

int
output_open(struct output *output)
{
	return open_output(output, false);
}

int
output_open_alone(struct output *output)
{
	return open_output(output, true);
}

static int
write_all(int descriptor, const char *text, size_t length)
{
	while (length > 0) {
		struct pollfd writable = {descriptor, POLLOUT, 0};
		if (poll(&writable, 1, STALL_LIMIT_MS) == 0)
			return EAGAIN;
		ssize_t written = write(descriptor, text, length);
		if (written < 0 && errno != EINTR && errno != EAGAIN)
			return errno;
		if (written > 0) {
			text += written;
			length -= (size_t)written;
		}
	}
	return 0;
}

/* A closed pipe or a file size limit raises a signal that kills the job. */
static int
write_quietly(int descriptor, const char *text, size_t length)
{
	sigset_t fatal;
	sigset_t previous;
	sigset_t pending;
	sigemptyset(&fatal);
	sigaddset(&fatal, SIGPIPE);
	sigaddset(&fatal, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &fatal, &previous);
	sigpending(&pending);

	int error = write_all(descriptor, text, length);
	int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
	if (raised && !sigismember(&pending, raised)) {
		sigemptyset(&fatal);
		sigaddset(&fatal, raised);
		sigtimedwait(&fatal, NULL, &(struct timespec){0});
	}
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return error;
}

static int
write_to_file(struct output *output, const char *text, size_t length)
{
	/* A job that closes every descriptor may have reused our number. */
	struct stat status;
	int descriptor = output->descriptor;
	if (fstat(descriptor, &status) == 0 &&
	    status.st_dev == output->device && status.st_ino == output->inode)
		return write_quietly(descriptor, text, length);

	descriptor = open_for_append(output->path, &status);
	if (descriptor < 0)
		return errno;
	int error = write_quietly(descriptor, text, length);
	close(descriptor);
	return error;
}

int
output_write(struct output *output, const char *text, size_t length)
{
	/* Callers may hold a lock, so the thread must not be cancelled. */
	int saved_errno = errno;
	int state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	int error = output ? write_to_file(output, text, length)
			   : write_quietly(STDERR_FILENO, text, length);
	pthread_setcancelstate(state, NULL);
	errno = saved_errno;
	return error;
}

int
output_write_stderr(const char *text, size_t length)
{
	return output_write(NULL, text, length);
}
