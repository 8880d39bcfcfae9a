#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "base/standard_error.h"

/*
 * A job that closes every descriptor reuses the lowest numbers first. From 64
 * on the kernel would have to grow the table, which stalls a threaded process.
 */
#define LOWEST_DESCRIPTOR 48

/* Non-blocking, or a pipe with no reader would stop us. */
#define STATUS_FLAGS (O_WRONLY | O_APPEND | O_NONBLOCK)

/* What a full disk is left with, for a last line that tells of the loss. */
#define SPARE_BYTES 128

#define LINK_LIMIT 8
#define NAME_TRIES 1000

int
output_avoid_standard(int file)
{
	if (file < 0 || file > STDERR_FILENO)
		return file;
	int moved = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	close(file);
	return moved;
}

static bool
names_a_descriptor(const char *path)
{
	char name[PATH_MAX];
	char target[PATH_MAX];
	snprintf(name, sizeof(name), "%s", path);
	for (int i = 0; i < LINK_LIMIT; i++) {
		if (strncmp(name, "/dev/fd/", 8) == 0 ||
		    strncmp(name, "/proc/", 6) == 0)
			return true;
		ssize_t length = readlink(name, target, sizeof(target) - 1);
		if (length <= 0)
			break;
		target[length] = '\0';
		char *slash = *target == '/' ? NULL : strrchr(name, '/');
		size_t kept = slash ? (size_t)(slash + 1 - name) : 0;
		if (kept + (size_t)length >= sizeof(name))
			break;
		memcpy(name + kept, target, (size_t)length + 1);
	}
	return false;
}

static bool
is_same_file(const struct output *output, const struct stat *status)
{
	return output->was_opened && status->st_dev == output->device &&
	       status->st_ino == output->inode;
}

static bool
is_at_path(const struct output *output)
{
	struct stat status;
	return stat(output->path, &status) == 0 &&
	       is_same_file(output, &status);
}

static int
open_for_append(char *path)
{
	int flags = STATUS_FLAGS | O_CREAT | O_CLOEXEC | O_NOCTTY;
	int descriptor = open(path, flags, 0666);
	if (descriptor < 0 && errno == ENOENT) {
		path_make_parents(path);
		descriptor = open(path, flags, 0666);
	}
	if (descriptor < 0 || descriptor >= LOWEST_DESCRIPTOR)
		return descriptor;
	int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
	if (moved < 0)
		return output_avoid_standard(descriptor);
	close(descriptor);
	return moved;
}

/* Gives EEXIST if an exclusive file has another's lines, or another writer. */
static int
open_path(struct output *output)
{
	int descriptor = open_for_append(output->path);
	if (descriptor < 0)
		return errno;
	struct stat status;
	int error = fstat(descriptor, &status) == 0 ? 0 : errno;
	/* A new file may get the inode of one that was removed. */
	bool is_same = !error && is_same_file(output, &status) &&
		       (!output->is_exclusive || !S_ISREG(status.st_mode) ||
			status.st_size == output->end_bytes);
	if (!error && output->is_exclusive && S_ISREG(status.st_mode)) {
		bool is_taken = flock(descriptor, LOCK_EX | LOCK_NB) != 0 &&
				errno == EWOULDBLOCK;
		if (!is_same && (is_taken || status.st_size > 0))
			error = EEXIST;
	}
	if (error) {
		close(descriptor);
		return error;
	}
	output->is_new |= !is_same;
	output->is_open = output->was_opened = true;
	output->descriptor = descriptor;
	output->mode = status.st_mode;
	output->device = status.st_dev;
	output->inode = status.st_ino;
	output->end_bytes = status.st_size;
	return 0;
}

static int
open_beside(struct output *output)
{
	char wanted[PATH_MAX];
	memcpy(wanted, output->path, sizeof(wanted));
	const char *extension = strrchr(wanted, '.');
	if (!extension || strchr(extension, '/'))
		extension = wanted + strlen(wanted);

	int error = EEXIST;
	for (int i = 0; i < NAME_TRIES && error == EEXIST; i++)
		error = snprintf(output->path, PATH_MAX, "%.*s.%d%s%.0d%s",
				 (int)(extension - wanted), wanted, getpid(),
				 i > 0 ? "-" : "", i, extension) < PATH_MAX
				? open_path(output)
				: ENAMETOOLONG;
	if (error)
		memcpy(output->path, wanted, sizeof(wanted));
	return error;
}

static void
close_output(struct output *output)
{
	close(output->descriptor);
	output->is_open = false;
}

int
output_prepare(struct output *output)
{
	/* A number that the job has reused is not ours to close either. */
	struct stat status;
	output->is_open = output->is_open &&
			  fstat(output->descriptor, &status) == 0 &&
			  is_same_file(output, &status) &&
			  (fcntl(output->descriptor, F_GETFL) &
			   (STATUS_FLAGS | O_ACCMODE)) == STATUS_FLAGS;
	if (output->is_open && (output->is_alias || is_at_path(output))) {
		output->is_new |= status.st_size < output->end_bytes;
		output->end_bytes = status.st_size;
		return 0;
	}

	if (!output->was_opened)
		output->is_alias = names_a_descriptor(output->path);
	else if (output->is_alias && !is_at_path(output))
		return EBADF;
	if (output->is_open)
		close_output(output);
	int error = open_path(output);
	output->is_new |= error == ENXIO;
	return error == EEXIST ? open_beside(output) : error;
}

/* How much of the text a pipe that has some room takes without waiting. */
static size_t
pipe_share(int descriptor, const char *text, size_t length)
{
	/* In one piece, it stays apart from other processes' records. */
	int capacity = fcntl(descriptor, F_GETPIPE_SZ);
	int unread;
	if (length <= PIPE_BUF ||
	    (capacity > 0 && ioctl(descriptor, FIONREAD, &unread) == 0 &&
	     /* The pipe's pages may be only half full. */
	     2 * ((size_t)unread + PIPE_BUF) + length <= (size_t)capacity))
		return length;
	const char *last = memrchr(text, '\n', PIPE_BUF);
	return last ? (size_t)(last + 1 - text) : PIPE_BUF;
}

/* Stderr's flags are shared with the job, so it cannot be made non-blocking. */
static int
write_what_fits(int descriptor, mode_t mode, const char *text, size_t length,
		size_t *done_bytes)
{
	while (*done_bytes < length) {
		const char *rest = text + *done_bytes;
		size_t size = length - *done_bytes;
		struct pollfd room = {descriptor, POLLOUT, 0};
		if (!S_ISREG(mode) && poll(&room, 1, 0) <= 0)
			return EAGAIN;
		if (S_ISFIFO(mode))
			size = pipe_share(descriptor, rest, size);
		ssize_t written =
			S_ISSOCK(mode)
				? send(descriptor, rest, size, MSG_DONTWAIT)
				: write(descriptor, rest, size);
		if (written > 0)
			*done_bytes += (size_t)written;
		else if (written == 0 || errno != EINTR)
			return written == 0 ? EIO : errno;
	}
	return 0;
}

/* A closed pipe or a file size limit raises a signal that kills the job. */
static int
write_quietly(int descriptor, mode_t mode, const char *text, size_t length,
	      size_t *done_bytes)
{
	sigset_t fatal;
	sigset_t previous;
	sigset_t pending;
	sigemptyset(&fatal);
	sigaddset(&fatal, SIGPIPE);
	sigaddset(&fatal, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &fatal, &previous);
	sigpending(&pending);

	int error = write_what_fits(descriptor, mode, text, length, done_bytes);
	int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
	if (raised && !sigismember(&pending, raised)) {
		sigemptyset(&fatal);
		sigaddset(&fatal, raised);
		sigtimedwait(&fatal, NULL, &(struct timespec){0});
	}
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return error;
}

/* Takes back the end of a failed write, and returns how much of it stays. */
static size_t
cut_back(const struct output *output, const char *text, size_t length)
{
	const char *last = output->is_exclusive && length > SPARE_BYTES
				   ? memrchr(text, '\n', length - SPARE_BYTES)
				   : NULL;
	size_t kept = last ? (size_t)(last + 1 - text) : 0;
	off_t end = lseek(output->descriptor, 0, SEEK_CUR);
	struct stat status;
	/* Another process may have added a record to a shared file. */
	bool is_cut = fstat(output->descriptor, &status) == 0 &&
		      status.st_size == end &&
		      ftruncate(output->descriptor,
				end - (off_t)(length - kept)) == 0;
	return is_cut || !output->is_exclusive ? kept : length;
}

static int
write_to_path(struct output *output, const char *text, size_t length,
	      size_t *done_bytes)
{
	size_t before = *done_bytes;
	int error = write_quietly(output->descriptor, output->mode, text,
				  length, done_bytes);
	if (error == EPIPE) {
		close_output(output);
		output->is_new = true;
	}
	if (!S_ISREG(output->mode) || *done_bytes == before)
		return error;

	/* Lines that came just after it was emptied have no header. */
	if (output->is_exclusive &&
	    lseek(output->descriptor, 0, SEEK_CUR) <
		    output->end_bytes + (off_t)(*done_bytes - before) &&
	    ftruncate(output->descriptor, 0) == 0) {
		*done_bytes = before;
		return EAGAIN;
	}
	if (error)
		*done_bytes = before + cut_back(output, text + before,
						*done_bytes - before);
	output->end_bytes += (off_t)(*done_bytes - before);
	return error;
}

static int
write_to_stderr(const char *text, size_t length, size_t *done_bytes)
{
	int original = standard_error_descriptor();
	/* Closing a copy of the job's own file would drop its record locks. */
	if (!standard_error_is(original))
		return EBADF;
	/* The job cannot swap a copy between the check and the write. */
	int copy = fcntl(original, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
	int descriptor = copy < 0 ? original : copy;
	struct stat status;
	int error =
		standard_error_is(descriptor) && fstat(descriptor, &status) == 0
			? write_quietly(descriptor, status.st_mode, text,
					length, done_bytes)
			: EBADF;
	if (copy >= 0)
		close(copy);
	return error;
}

int
output_write(struct output *output, const char *text, size_t length,
	     size_t *done_bytes)
{
	return output ? write_to_path(output, text, length, done_bytes)
		      : write_to_stderr(text, length, done_bytes);
}

static bool
gets_room(int descriptor, int limit_ms)
{
	return poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, limit_ms) != 0;
}

void
output_wait(const struct output *output, int limit_ms)
{
	if (output)
		gets_room(output->is_open ? output->descriptor : -1, limit_ms);
	else
		gets_room(standard_error_descriptor(), limit_ms);
}

int
output_write_stderr(const char *text, size_t length)
{
	int saved_errno = errno;
	int state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	size_t done_bytes = 0;
	int error = write_to_stderr(text, length, &done_bytes);
	/* Other writers, or signals, could keep this going for ever. */
	for (size_t tries = 2 + length / 512;
	     error == EAGAIN && tries > 0 &&
	     gets_room(standard_error_descriptor(), OUTPUT_STALL_MS);
	     tries--)
		error = write_to_stderr(text, length, &done_bytes);
	pthread_setcancelstate(state, NULL);
	errno = saved_errno;
	return error;
}
