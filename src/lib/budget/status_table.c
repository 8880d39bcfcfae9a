#include "budget/status_table.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/options.h"
#include "base/state_folder.h"
#include "budget/name_hash.h"

/* A status that is being written reads as torn, usually only once. */
#define READ_TRIES 8

_Static_assert(sizeof(struct status) == 128, "releases share the file");

static uint64_t
check_of(const struct status *status)
{
	uint64_t words[sizeof(*status) / sizeof(uint64_t) - 1];
	memcpy(words, status, sizeof(words));
	uint64_t check = NAME_HASH_START;
	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		check = name_hash_mix(name_hash_number(check, words[i]));
	return check | 1;
}

static bool
is_unreadable(const struct status *status)
{
	return status->check && status->check != check_of(status);
}

static off_t
offset_of(int index)
{
	return STATUS_TABLE_OFFSET +
	       (off_t)index * (off_t)sizeof(struct status);
}

static struct flock
range_of(int index)
{
	return (struct flock){.l_type = F_WRLCK,
			      .l_whence = SEEK_SET,
			      .l_start = offset_of(index),
			      .l_len = sizeof(struct status)};
}

/* A member of the first release may have the entry of one that has died. */
static bool
is_owned(const struct own_file *file, int index)
{
	struct flock range = range_of(index);
	return fcntl(file->descriptor, F_OFD_GETLK, &range) == 0 &&
	       range.l_type != F_UNLCK;
}

void
status_table_take(struct status_table *table, const struct own_file *file,
		  int index)
{
	struct flock range = range_of(index);
	fcntl(file->descriptor, F_OFD_SETLK, &range);
	table->is_in_file = false;
}

void
status_table_write(struct status_table *table, const struct own_file *file,
		   int index)
{
	static const struct status empty;
	struct status *own = &table->own;
	if (own->need.stage != NEED_NONE &&
	    (uint32_t)clock_now_ms() - own->need.measured_ms > STATUS_STALE_MS)
		own->need = (struct need){0};
	bool is_shown = own->makes_offers || own->need.stage != NEED_NONE ||
			own->priority != PRIORITY_NORMAL;
	if ((!is_shown && !table->is_in_file) ||
	    !state_folder_may_write((size_t)offset_of(index + 1)))
		return;
	own->write_count++;
	own->check = check_of(own);
	own_file_write(file, is_shown ? own : &empty, sizeof(*own),
		       offset_of(index));
	table->is_in_file = is_shown;
}

static int
read_file(struct status_table *table, const struct own_file *file)
{
	int count = 0;
	bool is_torn = true;
	for (int try = 0; is_torn && try < READ_TRIES; try++) {
		ssize_t length =
			own_file_read(file, table->read, sizeof(table->read),
				      STATUS_TABLE_OFFSET);
		count = length < 0
				? 0
				: (int)((size_t)length / sizeof(struct status));
		is_torn = false;
		for (int i = 0; i < count && i < table->count; i++)
			is_torn |= table->others[i].check &&
				   is_unreadable(&table->read[i]);
	}
	return count;
}

/* One that stays unreadable is kept as it was, until it is stale. */
static void
take_in(struct status_table *table, const struct own_file *file, int index,
	const struct status *status)
{
	struct status *known = &table->others[index];
	bool is_damaged = status && is_unreadable(status);
	if (!status || !(is_damaged ? known : status)->check ||
	    !is_owned(file, index)) {
		known->check = 0;
	} else if (!is_damaged && status->check != known->check) {
		*known = *status;
		table->changed_ms[index] = clock_now_ms();
	}
}

void
status_table_read(struct status_table *table, const struct own_file *file,
		  int own_index, bool exists)
{
	int count = exists ? read_file(table, file) : 0;
	/* What an earlier owner has left would now count as ours. */
	if (own_index < count && table->read[own_index].check &&
	    !table->is_in_file) {
		table->is_in_file = true;
		status_table_write(table, file, own_index);
	}

	bool has_others = false;
	bool has_higher_priority = false;
	for (int i = 0; i < count || i < table->count; i++) {
		take_in(table, file, i,
			i < count && i != own_index ? &table->read[i] : NULL);
		const struct status *other = status_table_at(table, i);
		has_others |= other != NULL;
		has_higher_priority |=
			other && other->priority > table->own.priority;
	}
	table->count = count;
	table->has_others = has_others;
	table->has_higher_priority = has_higher_priority;
}

const struct status *
status_table_at(const struct status_table *table, int index)
{
	const struct status *status = &table->others[index];
	return status->check && clock_now_ms() - table->changed_ms[index] <
					STATUS_STALE_MS
		       ? status
		       : NULL;
}
