#include "budget/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/message.h"
#include "base/state_folder.h"
#include "base/units.h"
#include "budget/wakeup.h"
#include "common/config.h"

/* An entry that is being written reads as torn, usually only once. */
#define READ_TRIES 8

/* The file may be replaced again while a member moves to it. */
#define MOVE_TRIES 4

_Static_assert(sizeof(struct ledger_entry) == 64, "releases share the file");
_Static_assert(LEDGER_ENTRIES * sizeof(struct ledger_entry) ==
			       STATUS_TABLE_OFFSET &&
		       LEDGER_ENTRIES == STATUS_COUNT,
	       "the statuses follow the entries");

/* One visit to the file thread. */
struct visit {
	struct ledger *ledger;
	bool sweeps;
	int error;
	int move_error; /* The path names another file, which we cannot use. */
	bool has_seen_damage;
	bool has_statuses;
};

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

static struct flock
range_of(int index, short type)
{
	return (struct flock){.l_type = type,
			      .l_whence = SEEK_SET,
			      .l_start = offset_of(index),
			      .l_len = sizeof(struct ledger_entry)};
}

static bool
lock_entry(const struct own_file *file, int index, short type)
{
	struct flock range = range_of(index, type);
	return fcntl(file->descriptor, F_OFD_SETLK, &range) == 0;
}

static bool
is_owned(const struct own_file *file, int index)
{
	struct flock range = range_of(index, F_WRLCK);
	return fcntl(file->descriptor, F_OFD_GETLK, &range) != 0 ||
	       range.l_type != F_UNLCK;
}

static int
write_entry(const struct own_file *file, int index,
	    const struct ledger_entry *entry)
{
	if (!state_folder_may_write((size_t)offset_of(index + 1)))
		return EFBIG;
	ssize_t written =
		own_file_write(file, entry, sizeof(*entry), offset_of(index));
	return written == sizeof(*entry) ? 0 : written < 0 ? errno : ENOSPC;
}

static void
forget_others(struct ledger *ledger)
{
	size_t count = (size_t)ledger->entry_count;
	memset(ledger->others, 0, count * sizeof(*ledger->others));
	memset(ledger->is_lost, 0, count * sizeof(*ledger->is_lost));
	ledger->entry_count = ledger->unreadable_count = 0;
}

/* The entry in an earlier file is left only once the new one is written. */
static int
take_entry(struct ledger *ledger, const struct own_file *file)
{
	int index = 0;
	for (; !lock_entry(file, index, F_WRLCK); index++) {
		if (errno != EAGAIN && errno != EACCES)
			return errno;
		if (index == LEDGER_ENTRIES - 1)
			return EUSERS;
	}
	int error = write_entry(file, index, &ledger->own);
	if (error)
		return error;

	/* The job could close a descriptor, and a child would keep it. */
	void *anchor = own_file_map(file, NULL, PROT_NONE);
	if (anchor == MAP_FAILED)
		return errno;
	madvise(anchor, 1, MADV_DONTFORK);
	if (ledger->anchor)
		munmap(ledger->anchor, 1);
	ledger->anchor = anchor;
	ledger->anchored = *file;
	ledger->index = index;
	forget_others(ledger);
	status_table_take(&ledger->statuses, file, index);
	return 0;
}

static bool
is_same_file(const struct own_file *a, const struct own_file *b)
{
	return a->device == b->device && a->inode == b->inode;
}

/* Somebody else may have taken the name of a private folder that has gone. */
static int
make_folder_again(const struct ledger *ledger)
{
	char folder[PATH_MAX];
	bool is_private = !*settings.state_dir;
	int error = state_folder_open(is_private ? "" : ledger->folder, folder);
	if (!error && is_private && strcmp(folder, ledger->folder) != 0)
		error = EACCES;
	return error;
}

/* After an error, the member is still in the file that it was in. */
static int
move_to_path(struct ledger *ledger)
{
	struct own_file file;
	int error = own_file_open(&file, ledger->path, O_RDWR | O_CREAT);
	if (!error &&
	    (!ledger->anchor || !is_same_file(&file, &ledger->anchored))) {
		struct own_file locked;
		error = own_file_open(&locked, ledger->path, O_RDWR);
		if (!error)
			error = is_same_file(&file, &locked)
					? take_entry(ledger, &locked)
					: ESTALE;
		own_file_close(&locked);
	}
	own_file_close(error ? &file : &ledger->file);
	if (!error)
		ledger->file = file;
	/* One that cannot write can still count those who can. */
	else if (!ledger->anchor &&
		 !own_file_is_at(&ledger->file, ledger->path)) {
		own_file_close(&ledger->file);
		own_file_open(&ledger->file, ledger->path, O_RDONLY);
	}
	return error;
}

static int
read_file(struct visit *visit, int *count)
{
	struct ledger *ledger = visit->ledger;
	bool is_torn = true;
	for (int try = 0; is_torn && try < READ_TRIES; try++) {
		ssize_t length = own_file_read(&ledger->file, ledger->read,
					       sizeof(ledger->read), 0);
		if (length < 0)
			return errno;
		*count = (int)((size_t)length / sizeof(struct ledger_entry));
		if (ledger->anchor && ledger->index < *count)
			ledger->read[ledger->index] = (struct ledger_entry){0};
		visit->has_statuses = *count == LEDGER_ENTRIES;
		while (*count > 0 && is_empty(&ledger->read[*count - 1]))
			--*count;
		is_torn = false;
		for (int i = 0; i < *count; i++)
			is_torn |= is_unreadable(&ledger->read[i]);
	}
	return 0;
}

static void
clear_dead_entry(const struct ledger *ledger, int index)
{
	if (!ledger->anchor || !lock_entry(&ledger->file, index, F_WRLCK))
		return;
	write_entry(&ledger->file, index, &(struct ledger_entry){0});
	lock_entry(&ledger->file, index, F_UNLCK);
}

static void
take_in(struct visit *visit, int index, const struct ledger_entry *entry)
{
	struct ledger *ledger = visit->ledger;
	struct ledger_entry *known = &ledger->others[index];
	bool is_damaged = is_unreadable(entry);
	bool is_lost = is_damaged || (is_empty(entry) && !is_empty(known));
	if ((is_lost || (visit->sweeps && !is_empty(entry))) &&
	    !is_owned(&ledger->file, index)) {
		visit->has_seen_damage |= is_damaged;
		if (!is_empty(entry))
			clear_dead_entry(ledger, index);
		*known = (struct ledger_entry){0};
		ledger->is_lost[index] = false;
		return;
	}
	if (!is_lost)
		*known = *entry;
	ledger->is_lost[index] = is_lost;
	ledger->unreadable_count += is_damaged;
}

static int
read_others(struct visit *visit)
{
	struct ledger *ledger = visit->ledger;
	int count = 0;
	int error = read_file(visit, &count);
	if (error)
		return error;
	if (count > ledger->entry_count)
		ledger->entry_count = count;
	ledger->unreadable_count = 0;
	for (int i = 0; i < ledger->entry_count; i++)
		take_in(visit, i,
			i < count ? &ledger->read[i]
				  : &(struct ledger_entry){0});
	return 0;
}

static int
use_file(struct visit *visit)
{
	struct ledger *ledger = visit->ledger;
	if (!own_file_check(&ledger->file))
		return EBADF;
	int error = ledger->anchor ? write_entry(&ledger->file, ledger->index,
						 &ledger->own)
				   : EBADF;
	if (!error)
		status_table_write(&ledger->statuses, &ledger->file,
				   ledger->index);
	__sync_synchronize();
	int read_error = read_others(visit);
	status_table_read(&ledger->statuses, &ledger->file, ledger->index,
			  ledger->anchor && visit->has_statuses);
	return error ? error : read_error;
}

static bool
publish_claim(struct ledger *ledger)
{
	struct claims *claims = &ledger->claims;
	bool is_kept = ledger->own.group &&
		       (own_file_check(&claims->top) ||
			claims_open(claims, ledger->folder, ledger->card,
				    ledger->own.group) == 0) &&
		       claims_publish(claims, ledger->own.charged_bytes) == 0;
	ledger->own.claim_tag = is_kept ? claims_tag(claims) : 0;
	return is_kept;
}

/* The path is checked last, so that what was read is of the file in use. */
static void
exchange(void *argument)
{
	struct visit *visit = argument;
	struct ledger *ledger = visit->ledger;
	bool is_first = !ledger->own.check;
	bool is_claimed = publish_claim(ledger);
	ledger->own.check = check_of(&ledger->own);
	visit->error = use_file(visit);
	for (int i = 0;
	     i < MOVE_TRIES && !visit->move_error &&
	     !(ledger->anchor && own_file_is_at(&ledger->file, ledger->path));
	     i++) {
		visit->move_error = is_first ? 0 : make_folder_again(ledger);
		if (!visit->move_error) {
			visit->move_error = move_to_path(ledger);
			wakeup_follow();
		}
		visit->error = use_file(visit);
	}
	if (visit->error && visit->move_error)
		visit->error = visit->move_error;
	ledger->has_claim = is_claimed && claims_read(&ledger->claims) == 0;
}

static int
visit_file(struct ledger *ledger, bool sweeps)
{
	struct visit visit = {.ledger = ledger, .sweeps = sweeps};
	file_thread_run(exchange, &visit);
	if (visit.has_seen_damage)
		WARN_ONCE("%s is damaged; its members are rebuilding it",
			  ledger->path);
	int error = visit.error ? visit.error : visit.move_error;
	if (error && ledger->has_claim)
		WARN_ONCE(
			"cannot write %s (%s); the group's limit holds, but members may not pass each other free memory, and those in other containers or of older releases may go uncounted",
			ledger->path, strerror(error));
	return visit.error;
}

static void
set_names(struct ledger *ledger, const char *folder, const char *card)
{
	snprintf(ledger->folder, sizeof(ledger->folder), "%s", folder);
	snprintf(ledger->card, sizeof(ledger->card), "%s", card);
	snprintf(ledger->path, sizeof(ledger->path), "%s/%s.ledger1", folder,
		 card);
}

int
ledger_join(struct ledger *ledger, const char *folder, const char *card)
{
	set_names(ledger, folder, card);
	return ledger_sweep(ledger);
}

int
ledger_exchange(struct ledger *ledger)
{
	return visit_file(ledger, false);
}

int
ledger_sweep(struct ledger *ledger)
{
	return visit_file(ledger, true);
}

void
ledger_observe(struct ledger *ledger, const char *folder, const char *card)
{
	int saved_errno = errno;
	set_names(ledger, folder, card);
	if (own_file_open(&ledger->file, ledger->path, O_RDONLY) == 0)
		read_others(&(struct visit){.ledger = ledger, .sweeps = true});
	own_file_close(&ledger->file);
	if (claims_open(&ledger->claims, folder, card, ledger->own.group) == 0)
		claims_read(&ledger->claims);
	own_file_close(&ledger->claims.top);
	errno = saved_errno;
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
