#include "ipc/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/output.h"
#include "base/units.h"

/* Held across fork(), and never across a call that waits. */
static struct mutex lock = MUTEX(LOCK_LEAF);
static struct list channels = {&channels, &channels}; /* Guarded by lock. */

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(CHANNEL_MAX_FILES * sizeof(int))];
};

static uint64_t
inode_of(int file)
{
	struct stat status;
	return fstat(file, &status) == 0 && S_ISSOCK(status.st_mode)
		       ? status.st_ino
		       : UINT64_MAX;
}

bool
channel_is_intact(const struct channel *channel)
{
	return inode_of(channel->file) == channel->inode;
}

static void
close_locked(struct channel *channel)
{
	if (channel_is_intact(channel))
		close(channel->file);
	list_remove(&channel->link);
}

void
channel_close(struct channel *channel)
{
	mutex_lock(&lock);
	close_locked(channel);
	mutex_unlock(&lock);
}

static void
before_fork(void)
{
	mutex_lock(&lock);
}

static void
after_fork_in_parent(void)
{
	mutex_unlock(&lock);
}

static void
after_fork_in_child(void)
{
	LIST_FOR_EACH (link, &channels)
		close_locked(CONTAINER_OF(link, struct channel, link));
	mutex_unlock(&lock);
}

static void
watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* Accepts from `listener`, or with NULL makes a new socket. */
static int
open_channel(struct channel *channel, const struct channel *listener, int flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, watch_forks);

	flags |= SOCK_CLOEXEC;
	mutex_lock(&lock);
	channel->file = output_avoid_standard(
		listener ? accept4(listener->file, NULL, NULL, flags)
			 : socket(AF_UNIX, SOCK_SEQPACKET | flags, 0));
	int error = channel->file < 0 ? errno : 0;
	if (!error) {
		channel->inode = inode_of(channel->file);
		channel->waits = false;
		list_append(&channels, &channel->link);
	}
	mutex_unlock(&lock);
	return error;
}

static int
keep_unless(struct channel *channel, int error)
{
	if (error)
		channel_close(channel);
	return error;
}

static socklen_t
fill_address(struct sockaddr_un *address, uint64_t name)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	int length =
		snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
			 "vrampool-%016" PRIx64, name);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static int
check_user(const struct channel *channel)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);
	if (getsockopt(channel->file, SOL_SOCKET, SO_PEERCRED, &peer, &length))
		return errno;
	return peer.uid == geteuid() ? 0 : EACCES;
}

int
channel_listen(struct channel *channel, uint64_t name)
{
	int error = open_channel(channel, NULL, SOCK_NONBLOCK);
	if (error)
		return error;
	struct sockaddr_un address;
	socklen_t length = fill_address(&address, name);
	if (bind(channel->file, (struct sockaddr *)&address, length) != 0 ||
	    listen(channel->file, SOMAXCONN) != 0)
		error = errno;
	return keep_unless(channel, error);
}

int
channel_accept(struct channel *channel, const struct channel *listener)
{
	int error = open_channel(channel, listener, SOCK_NONBLOCK);
	return error ? error : keep_unless(channel, check_user(channel));
}

int
channel_connect(struct channel *channel, uint64_t name)
{
	int error = open_channel(channel, NULL, SOCK_NONBLOCK);
	if (error)
		return error;
	channel->waits = true;

	/* Nothing can be polled for room in a listener's queue. */
	struct sockaddr_un address;
	socklen_t length = fill_address(&address, name);
	uint64_t deadline_ms = clock_now_ms() + CHANNEL_TIMEOUT_MS;
	while (connect(channel->file, (struct sockaddr *)&address, length)) {
		error = errno;
		if (error != EAGAIN || clock_now_ms() >= deadline_ms)
			return keep_unless(channel, error);
		clock_sleep_us(1000);
	}
	return keep_unless(channel, check_user(channel));
}

/* The deadline holds however often a signal interrupts the wait. */
static int
await(const struct channel *channel, short event)
{
	uint64_t deadline_ms = clock_now_ms() + CHANNEL_TIMEOUT_MS;
	struct pollfd watched = {.fd = channel->file, .events = event};
	while (channel->waits &&
	       poll(&watched, 1,
		    (int)sub_saturating(deadline_ms, clock_now_ms())) < 0)
		if (errno != EINTR)
			return errno;
	return 0;
}

static int
sort_error(int error)
{
	return error == ECONNRESET || error == ENOTCONN ? EPIPE : error;
}

int
channel_send(const struct channel *channel, const void *message,
	     size_t size_bytes, const struct channel_files *files)
{
	int error =
		channel_is_intact(channel) ? await(channel, POLLOUT) : EPIPE;
	if (error)
		return error;

	union control control = {.bytes = {0}};
	struct iovec part = {(void *)message, size_bytes};
	struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
	if (files && files->count > 0) {
		size_t length = files->count * sizeof(int);
		header.msg_control = &control;
		header.msg_controllen = CMSG_SPACE(length);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(length);
		memcpy(control.bytes + CMSG_LEN(0), files->files, length);
	}
	return sendmsg(channel->file, &header, MSG_NOSIGNAL) < 0
		       ? sort_error(errno)
		       : 0;
}

int
channel_receive(const struct channel *channel, void *message, size_t size_bytes,
		struct channel_files *files)
{
	int error = channel_is_intact(channel) ? await(channel, POLLIN) : EPIPE;
	if (error)
		return error;

	union control control = {.bytes = {0}};
	struct iovec part = {message, size_bytes};
	struct msghdr header = {.msg_iov = &part,
				.msg_iovlen = 1,
				.msg_control = files ? &control : NULL,
				.msg_controllen = files ? sizeof(control) : 0};
	ssize_t length = recvmsg(channel->file, &header, MSG_CMSG_CLOEXEC);
	if (length <= 0)
		return length == 0 ? EPIPE : sort_error(errno);

	if (files && header.msg_controllen >= CMSG_LEN(0) &&
	    control.header.cmsg_level == SOL_SOCKET &&
	    control.header.cmsg_type == SCM_RIGHTS) {
		size_t files_bytes = control.header.cmsg_len - CMSG_LEN(0);
		memcpy(files->files, control.bytes + CMSG_LEN(0), files_bytes);
		files->count = files_bytes / sizeof(int);
	}
	if ((size_t)length != size_bytes || header.msg_flags & MSG_TRUNC)
		return EBADMSG;
	return header.msg_flags & MSG_CTRUNC ? EMFILE : 0;
}

void
channel_close_files(struct channel_files *files)
{
	while (files->count > 0)
		close(files->files[--files->count]);
}
