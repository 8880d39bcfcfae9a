#include "budget/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/message.h"
#include "base/state_folder.h"

/* A seat that is being written reads as torn, usually only once. */
#define READ_TRIES 8

static uint64_t
check_of(const struct seat *seat)
{
	const uint64_t words[] = {seat->group, seat->limit_bytes,
				  seat->charged_bytes, seat->asked,
				  seat->answered};
	uint64_t check = 1;
	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++) {
		check = (check ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
		check ^= check >> 29;
	}
	return check | 1;
}

static bool
is_empty(const struct seat *seat)
{
	static const struct seat empty;
	return memcmp(seat, &empty, sizeof(empty)) == 0;
}

static bool
is_unreadable(const struct seat *seat)
{
	return !is_empty(seat) && seat->check != check_of(seat);
}

static off_t
offset_of(int index)
{
	return (off_t)index * (off_t)sizeof(struct seat);
}

static bool
lock_seat(int descriptor, int index, short type)
{
	struct flock range = {.l_type = type,
			      .l_whence = SEEK_SET,
			      .l_start = offset_of(index),
			      .l_len = sizeof(struct seat)};
	return fcntl(descriptor, F_OFD_SETLK, &range) == 0;
}

static int
write_seat(int descriptor, int index, const struct seat *seat)
{
	ssize_t written =
		pwrite(descriptor, seat, sizeof(*seat), offset_of(index));
	return written == sizeof(*seat) ? 0 : written < 0 ? errno : ENOSPC;
}

static int
take_seat(struct roster *roster, int descriptor, ino_t inode)
{
	int index = 0;
	for (; !lock_seat(descriptor, index, F_WRLCK); index++) {
		if (errno != EAGAIN && errno != EACCES)
			return errno;
		if (index == ROSTER_SEATS - 1)
			return EUSERS;
	}

	/* The job could close a descriptor, and a forked child would keep it.
	 */
	void *anchor = mmap(NULL, 1, PROT_NONE, MAP_SHARED, descriptor, 0);
	if (anchor == MAP_FAILED)
		return errno;
	madvise(anchor, 1, MADV_DONTFORK);
	if (roster->anchor)
		munmap(roster->anchor, 1);
	roster->anchor = anchor;
	roster->index = index;
	roster->inode = inode;
	return 0;
}

static int
read_others(struct roster *roster, int descriptor, bool *is_damaged)
{
	ssize_t length =
		pread(descriptor, roster->others, sizeof(roster->others), 0);
	if (length < 0)
		return errno;
	roster->seat_count = (int)((size_t)length / sizeof(struct seat));
	roster->others[roster->index] = (struct seat){0};

	*is_damaged = false;
	for (int i = 0; i < roster->seat_count; i++) {
		struct seat *seat = &roster->others[i];
		if (is_unreadable(seat)) {
			*is_damaged = true;
			/* Not empty, so that a sweep looks at it. */
			*seat = (struct seat){.check = 1};
		}
	}
	return 0;
}

static int
exchange(struct roster *roster, int descriptor, bool *is_damaged)
{
	roster->own.check = check_of(&roster->own);
	int error = write_seat(descriptor, roster->index, &roster->own);
	__sync_synchronize();
	*is_damaged = true;
	for (int i = 0; !error && *is_damaged && i < READ_TRIES; i++)
		error = read_others(roster, descriptor, is_damaged);
	return error;
}

static void
clear_dead_seats(struct roster *roster, int descriptor)
{
	for (int i = 0; i < roster->seat_count; i++) {
		struct seat *seat = &roster->others[i];
		if (is_empty(seat) || !lock_seat(descriptor, i, F_WRLCK))
			continue;
		if (is_unreadable(seat))
			WARN_ONCE(
				"%s is damaged; its members are rebuilding it",
				roster->path);
		*seat = (struct seat){0};
		write_seat(descriptor, i, seat);
		lock_seat(descriptor, i, F_UNLCK);
	}
}

static int
use_file(struct roster *roster, int descriptor, bool sweeps)
{
	/* Somebody may have removed the file since the last time. */
	struct stat status;
	if (fstat(descriptor, &status) != 0)
		return errno;
	int error = roster->anchor && status.st_ino == roster->inode
			    ? 0
			    : take_seat(roster, descriptor, status.st_ino);

	bool is_damaged = false;
	if (!error)
		error = exchange(roster, descriptor, &is_damaged);
	if (!error && (sweeps || is_damaged))
		clear_dead_seats(roster, descriptor);

	roster->has_unreadable_seat = false;
	for (int i = 0; is_damaged && i < roster->seat_count; i++)
		roster->has_unreadable_seat |=
			is_unreadable(&roster->others[i]);
	return error;
}

static int
visit_file(struct roster *roster, bool sweeps)
{
	if (!state_folder_may_write(sizeof(roster->others)))
		return EFBIG;
	int saved_errno = errno;
	int state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	int descriptor = open(
		roster->path,
		O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0666);
	int error =
		descriptor < 0 ? errno : use_file(roster, descriptor, sweeps);
	if (descriptor >= 0)
		close(descriptor);
	pthread_setcancelstate(state, NULL);
	errno = saved_errno;
	return error;
}

int
roster_join(struct roster *roster, const char *folder, const char *card)
{
	snprintf(roster->path, sizeof(roster->path), "%s/%s.ledger1", folder,
		 card);
	return roster_sweep(roster);
}

int
roster_exchange(struct roster *roster)
{
	return visit_file(roster, false);
}

int
roster_sweep(struct roster *roster)
{
	return visit_file(roster, true);
}
