#include "budget/claims.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "budget/name_hash.h"

/* A slot has room for a charge of 1 TiB, and all groups lie below 2^63. */
#define SLOT_LENGTH (UINT64_C(1) << 20)
#define GROUP_LENGTH (CLAIM_SLOTS * SLOT_LENGTH)
#define GROUP_COUNT ((UINT64_C(1) << 63) / GROUP_LENGTH - 1)

/* Returns the rest of `folder`, below the one that it has opened. */
static const char *
open_top(struct own_file *top, const char *folder)
{
	size_t length = strlen(folder);
	size_t ends[PATH_MAX / 2];
	int count = 0;
	dev_t device = 0;
	char path[PATH_MAX];
	for (size_t end = length + 1; end-- > 0;) {
		if (end < length && folder[end] != '/')
			continue;
		snprintf(path, sizeof(path), "%.*s", (int)(end + !end), folder);
		struct stat status;
		if (stat(path, &status) != 0)
			continue;
		if (count > 0 && status.st_dev != device)
			break;
		device = status.st_dev;
		ends[count++] = end;
	}
	while (count-- > 0) {
		size_t end = ends[count];
		snprintf(path, sizeof(path), "%.*s", (int)(end + !end), folder);
		if (own_file_open(top, path, O_RDONLY | O_DIRECTORY) == 0)
			return folder + end;
	}
	return NULL;
}

int
claims_open(struct claims *claims, const char *folder, const char *card,
	    uint64_t group)
{
	*claims = (struct claims){0};
	const char *rest = open_top(&claims->top, folder);
	if (!rest)
		return EACCES;
	uint64_t hash = name_hash_text(name_hash_text(group, rest), card);
	claims->first_offset = name_hash_mix(hash) % GROUP_COUNT * GROUP_LENGTH;
	hash = name_hash_number(name_hash_number(hash, claims->top.device),
				claims->top.inode);
	claims->place =
		((uint32_t)name_hash_mix(hash) | 1U << 31) / CLAIM_SLOTS;
	return 0;
}

static struct flock
range_of(const struct claims *claims, short type, int slot, uint64_t skipped,
	 uint64_t length)
{
	return (struct flock){.l_type = type,
			      .l_whence = SEEK_SET,
			      .l_start = (off_t)(claims->first_offset +
						 (uint64_t)slot * SLOT_LENGTH +
						 skipped),
			      .l_len = (off_t)length};
}

/*
 * These are locks of the process, which no child inherits. A claim never falls
 * below both its old length and its new one.
 */
static int
set_length(const struct claims *claims, int slot, uint64_t length)
{
	struct flock kept = range_of(claims, F_RDLCK, slot, 0, length);
	struct flock rest =
		range_of(claims, F_UNLCK, slot, length, SLOT_LENGTH - length);
	int descriptor = claims->top.descriptor;
	return (length == 0 || fcntl(descriptor, F_SETLK, &kept) == 0) &&
			       fcntl(descriptor, F_SETLK, &rest) == 0
		       ? 0
		       : errno;
}

/* F_OFD_GETLK shows this process's own locks too, and F_GETLK does not. */
static bool
is_free(const struct claims *claims, int slot, int query)
{
	struct flock range = range_of(claims, F_WRLCK, slot, 0, SLOT_LENGTH);
	return fcntl(claims->top.descriptor, query, &range) == 0 &&
	       range.l_type == F_UNLCK;
}

/* Read locks do not exclude each other, so two that meet both move on. */
static int
take_slot(struct claims *claims)
{
	for (int i = 0; i < CLAIM_SLOTS; i++) {
		int slot = (getpid() % CLAIM_SLOTS + i) % CLAIM_SLOTS;
		if (!is_free(claims, slot, F_OFD_GETLK))
			continue;
		int error = set_length(claims, slot, 1);
		if (error)
			return error;
		if (is_free(claims, slot, F_GETLK)) {
			claims->own_slot = slot;
			claims->has_slot = true;
			return 0;
		}
		set_length(claims, slot, 0);
	}
	return EUSERS;
}

int
claims_publish(struct claims *claims, uint64_t charged_bytes)
{
	int error = claims->has_slot ? 0 : take_slot(claims);
	uint64_t length = 1 + round_up(charged_bytes, MIB) / MIB;
	return error ? error
		     : set_length(claims, claims->own_slot,
				  min_u64(length, SLOT_LENGTH - 1));
}

/* A query gives any one lock in its range, so the range narrows to the first.
 */
int
claims_read(struct claims *claims)
{
	bool is_found[CLAIM_SLOTS] = {0};
	memset(claims->lengths, 0, sizeof(claims->lengths));
	for (int slot = 0; slot < CLAIM_SLOTS;) {
		int end = slot;
		while (end < CLAIM_SLOTS && !is_found[end])
			end++;
		struct flock range =
			range_of(claims, F_WRLCK, slot, 0,
				 (uint64_t)(end - slot) * SLOT_LENGTH);
		if (end > slot &&
		    fcntl(claims->top.descriptor, F_OFD_GETLK, &range) != 0)
			return errno;
		if (end == slot || range.l_type == F_UNLCK) {
			slot = end + 1;
			continue;
		}
		uint64_t start = (uint64_t)range.l_start - claims->first_offset;
		uint64_t length = (uint64_t)range.l_len;
		/* Some other program's lock hides the claims under it. */
		if (start >= GROUP_LENGTH || start % SLOT_LENGTH != 0 ||
		    length == 0 || length >= SLOT_LENGTH) {
			memset(claims->lengths, 0, sizeof(claims->lengths));
			return EBUSY;
		}
		is_found[start / SLOT_LENGTH] = true;
		claims->lengths[start / SLOT_LENGTH] = (uint32_t)length;
	}
	return 0;
}

uint32_t
claims_tag(const struct claims *claims)
{
	return claims->has_slot ? claims->place * CLAIM_SLOTS +
					  (uint32_t)claims->own_slot
				: 0;
}

int
claims_slot_of(const struct claims *claims, uint32_t tag)
{
	return tag && tag / CLAIM_SLOTS == claims->place
		       ? (int)(tag % CLAIM_SLOTS)
		       : CLAIM_NONE;
}

uint64_t
claims_bytes(const struct claims *claims, int slot)
{
	return sub_saturating(claims->lengths[slot], 1) * MIB;
}
