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
#include "base/units.h"

/* An entry that is being written reads as torn, usually only once. */
#define READ_TRIES 8

static uint64_t
check_of(const struct ledger_entry *entry)
{
	const uint64_t words[] = {entry->group, entry->limit_bytes,
				  entry->charged_bytes, entry->asked,
				  entry->answered};
	uint64_t check = 1;
	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++) {
		check = (check ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
		check ^= check >> 29;
	}
	return check | 1;
}

static bool
is_empty(const struct ledger_entry *entry)
{
	static const struct ledger_entry empty;
	return memcmp(entry, &empty, sizeof(empty)) == 0;
}

static bool
is_unreadable(const struct ledger_entry *entry)
{
	return !is_empty(entry) && entry->check != check_of(entry);
}

static off_t
offset_of(int index)
{
	return (off_t)index * (off_t)sizeof(struct ledger_entry);
}

static bool
lock_entry(int descriptor, int index, short type)
{
	struct flock range = {.l_type = type,
			      .l_whence = SEEK_SET,
			      .l_start = offset_of(index),
			      .l_len = sizeof(struct ledger_entry)};
	return fcntl(descriptor, F_OFD_SETLK, &range) == 0;
}

static int
write_entry(int descriptor, int index, const struct ledger_entry *entry)
{
	ssize_t written =
		pwrite(descriptor, entry, sizeof(*entry), offset_of(index));
	return written == sizeof(*entry) ? 0 : written < 0 ? errno : ENOSPC;
}

static int
take_entry(struct ledger *ledger, int descriptor, ino_t inode)
{
	int index = 0;
	for (; !lock_entry(descriptor, index, F_WRLCK); index++) {
		if (errno != EAGAIN && errno != EACCES)
			return errno;
		if (index == LEDGER_ENTRIES - 1)
			return EUSERS;
	}

	/* The job could close a descriptor, and a child would keep it. */
	void *anchor = mmap(NULL, 1, PROT_NONE, MAP_SHARED, descriptor, 0);
	if (anchor == MAP_FAILED)
		return errno;
	madvise(anchor, 1, MADV_DONTFORK);
	if (ledger->anchor)
		munmap(ledger->anchor, 1);
	ledger->anchor = anchor;
	ledger->index = index;
	ledger->inode = inode;
	return 0;
}

static int
read_others(struct ledger *ledger, int descriptor, bool *is_damaged)
{
	ssize_t length =
		pread(descriptor, ledger->others, sizeof(ledger->others), 0);
	if (length < 0)
		return errno;
	ledger->entry_count =
		(int)((size_t)length / sizeof(struct ledger_entry));
	ledger->others[ledger->index] = (struct ledger_entry){0};

	*is_damaged = false;
	for (int i = 0; i < ledger->entry_count; i++) {
		struct ledger_entry *entry = &ledger->others[i];
		if (is_unreadable(entry)) {
			*is_damaged = true;
			/* Not empty, so that a sweep looks at it. */
			*entry = (struct ledger_entry){.check = 1};
		}
	}
	return 0;
}

static int
exchange(struct ledger *ledger, int descriptor, bool *is_damaged)
{
	ledger->own.check = check_of(&ledger->own);
	int error = write_entry(descriptor, ledger->index, &ledger->own);
	__sync_synchronize();
	*is_damaged = true;
	for (int i = 0; !error && *is_damaged && i < READ_TRIES; i++)
		error = read_others(ledger, descriptor, is_damaged);
	return error;
}

static void
clear_dead_entries(struct ledger *ledger, int descriptor)
{
	for (int i = 0; i < ledger->entry_count; i++) {
		struct ledger_entry *entry = &ledger->others[i];
		if (is_empty(entry) || !lock_entry(descriptor, i, F_WRLCK))
			continue;
		if (is_unreadable(entry))
			WARN_ONCE(
				"%s is damaged; its members are rebuilding it",
				ledger->path);
		*entry = (struct ledger_entry){0};
		write_entry(descriptor, i, entry);
		lock_entry(descriptor, i, F_UNLCK);
	}
}

static int
use_file(struct ledger *ledger, int descriptor, bool sweeps)
{
	/* Somebody may have removed the file since the last time. */
	struct stat status;
	if (fstat(descriptor, &status) != 0)
		return errno;
	int error = ledger->anchor && status.st_ino == ledger->inode
			    ? 0
			    : take_entry(ledger, descriptor, status.st_ino);

	bool is_damaged = false;
	if (!error)
		error = exchange(ledger, descriptor, &is_damaged);
	if (!error && (sweeps || is_damaged))
		clear_dead_entries(ledger, descriptor);

	ledger->has_unreadable_entry = false;
	for (int i = 0; is_damaged && i < ledger->entry_count; i++)
		ledger->has_unreadable_entry |=
			is_unreadable(&ledger->others[i]);
	return error;
}

static int
access_file(struct ledger *ledger, bool sweeps)
{
	if (!state_folder_may_write(sizeof(ledger->others)))
		return EFBIG;
	int saved_errno = errno;
	int state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	int descriptor = open(
		ledger->path,
		O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0666);
	int error =
		descriptor < 0 ? errno : use_file(ledger, descriptor, sweeps);
	if (descriptor >= 0)
		close(descriptor);
	pthread_setcancelstate(state, NULL);
	errno = saved_errno;
	return error;
}

int
ledger_join(struct ledger *ledger, const char *folder, const char *card)
{
	snprintf(ledger->path, sizeof(ledger->path), "%s/%s.ledger1", folder,
		 card);
	return ledger_sweep(ledger);
}

int
ledger_exchange(struct ledger *ledger)
{
	return access_file(ledger, false);
}

int
ledger_sweep(struct ledger *ledger)
{
	return access_file(ledger, true);
}

uint64_t
ledger_newest_request(const struct ledger *ledger, bool counts_answers)
{
	uint64_t newest = 0;
	for (int i = 0; i < ledger->entry_count; i++) {
		newest = max_u64(newest, ledger->others[i].asked);
		if (counts_answers)
			newest = max_u64(newest, ledger->others[i].answered);
	}
	return newest;
}
