#include "budget/group.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/units.h"
#include "budget/job_key.h"
#include "budget/name_hash.h"
#include "common/config.h"

/* Members that charge at the same moment may both back off. */
#define CHARGE_TRIES 4

/* A running member writes its entry again well within this. */
#define UNREADABLE_LIMIT_MS 500

static uint64_t
hash_name(const char *name)
{
	return name_hash_text(NAME_HASH_START, name) | 1;
}

/* The other members of a group, as last read. */
struct sum {
	uint64_t limit_bytes;
	uint64_t charged_bytes;
	int unlisted_count;
};

/* A claim is the charge where there is one. Its entry gives the exact bytes. */
static struct sum
add_up(const struct ledger *ledger)
{
	const struct claims *claims = &ledger->claims;
	struct sum sum = {.limit_bytes = ledger->own.limit_bytes};
	bool is_listed[CLAIM_SLOTS] = {0};
	uint32_t excess_bytes[CLAIM_SLOTS] = {0};
	for (int i = 0; i < ledger->entry_count; i++) {
		const struct ledger_entry *entry = &ledger->others[i];
		if (entry->group != ledger->own.group)
			continue;
		sum.limit_bytes = min_u64(sum.limit_bytes, entry->limit_bytes);
		int slot = claims_slot_of(claims, entry->claim_tag);
		if (slot == CLAIM_NONE || !claims->lengths[slot]) {
			sum.charged_bytes += entry->charged_bytes;
			continue;
		}
		is_listed[slot] |= !ledger->is_lost[i];
		uint64_t bytes =
			claims_bytes(claims, slot) - entry->charged_bytes;
		if (bytes < MIB)
			excess_bytes[slot] = (uint32_t)bytes;
	}
	for (int slot = 0; slot < CLAIM_SLOTS; slot++) {
		if (!claims->lengths[slot] ||
		    (claims->has_slot && slot == claims->own_slot))
			continue;
		sum.charged_bytes +=
			claims_bytes(claims, slot) - excess_bytes[slot];
		sum.unlisted_count += !is_listed[slot];
	}
	return sum;
}

uint64_t
group_sum_locked(struct neighbours *neighbours)
{
	const struct ledger *ledger = &neighbours->ledger;
	struct sum sum = neighbours->has_group
				 ? add_up(ledger)
				 : (struct sum){.limit_bytes = UINT64_MAX};
	neighbours->group_bytes = sum.charged_bytes;
	neighbours->available_bytes = sub_saturating(
		sum.limit_bytes, sum.charged_bytes + ledger->own.charged_bytes);
	neighbours->unlisted_count = sum.unlisted_count;
	neighbours->has_abandoned_unlisted &= sum.unlisted_count > 0;
	return sum.limit_bytes;
}

static void
warn_of_disagreement_locked(const struct ledger *ledger)
{
	for (int i = 0; ledger->own.group && i < ledger->entry_count; i++) {
		const struct ledger_entry *entry = &ledger->others[i];
		if (entry->group == ledger->own.group &&
		    entry->limit_bytes != ledger->own.limit_bytes)
			WARN_ONCE(
				"POOL_GROUP_LIMIT is %s here and %s in another member of the group; the lower one holds",
				units_bytes(ledger->own.limit_bytes).text,
				units_bytes(entry->limit_bytes).text);
	}
}

/* A process has one id on all its cards, so they rank it alike. */
static struct status
first_status(uint64_t group)
{
	static uint64_t id; /* Devices are set up one at a time. */
	if (!id)
		id = clock_now_us() << 22 | (uint64_t)getpid();
	return (struct status){.id = id,
			       .group = group,
			       .priority = (uint16_t)settings.priority,
			       .makes_offers =
				       settings.sleep_mode != SLEEP_OFF};
}

int
group_join(const char *folder, const char *card, const char *group,
	   uint64_t limit_bytes, struct neighbours **out)
{
	struct neighbours *neighbours = calloc(1, sizeof(*neighbours));
	if (!neighbours)
		return ENOMEM;
	struct ledger *ledger = &neighbours->ledger;
	neighbours->has_group = *group;
	ledger->own.group = *group ? hash_name(group) : 0;
	ledger->own.limit_bytes = *group ? limit_bytes : UINT64_MAX;
	job_key_read(&ledger->own.launch, &ledger->own.family);
	ledger->statuses.own = first_status(ledger->own.group);
	int error = ledger_join(ledger, folder, card);
	if (error && !ledger->has_claim) {
		free(neighbours);
		return error;
	}

	neighbours->lock = (struct mutex)MUTEX(LOCK_LEAF);
	ledger->own.answered = ledger_newest_request(ledger, true);
	ledger_exchange(ledger);
	warn_of_disagreement_locked(ledger);
	group_sum_locked(neighbours);
	*out = neighbours;
	return 0;
}

bool
group_is_set(const struct neighbours *neighbours)
{
	return neighbours && neighbours->has_group;
}

/* Whether some entry is unreadable that no claim makes up for. */
static bool
is_in_doubt_locked(struct neighbours *neighbours)
{
	group_sum_locked(neighbours);
	return neighbours->ledger.unreadable_count > neighbours->unlisted_count;
}

/*
 * A writer can lose its processor half-way, and its charge is not 0. One that
 * stays unreadable counts as it was last read, and is not waited for again.
 */
static void
await_unreadable_locked(struct neighbours *neighbours)
{
	for (int waited_ms = 0; is_in_doubt_locked(neighbours); waited_ms++) {
		if (neighbours->has_abandoned_unreadable ||
		    waited_ms == UNREADABLE_LIMIT_MS) {
			neighbours->has_abandoned_unreadable = true;
			WARN_ONCE(
				"a stopped process's entry in %s is damaged; it counts as it was last read, if it ever was",
				neighbours->ledger.path);
			return;
		}
		clock_sleep_us(1000);
		ledger_exchange(&neighbours->ledger);
	}
	neighbours->has_abandoned_unreadable = false;
}

/*
 * The charge is published before the others are read. Of two members that race,
 * at least one therefore sees both charges.
 */
static bool
try_charge_locked(struct neighbours *neighbours, uint64_t bytes)
{
	struct ledger *ledger = &neighbours->ledger;
	ledger->own.charged_bytes += bytes;
	int error = ledger_exchange(ledger);
	bool is_published = !error || ledger->has_claim;
	await_unreadable_locked(neighbours);
	uint64_t limit_bytes = group_sum_locked(neighbours);
	if (is_published &&
	    neighbours->group_bytes + ledger->own.charged_bytes <= limit_bytes)
		return true;

	if (!is_published)
		WARN_ONCE(
			"cannot use %s (%s); the group gets no more memory until it can",
			ledger->path, strerror(error));
	ledger->own.charged_bytes -= bytes;
	ledger_sweep(ledger);
	group_sum_locked(neighbours);
	return false;
}

bool
group_charge(struct neighbours *neighbours, uint64_t bytes)
{
	mutex_lock(&neighbours->lock);
	bool is_charged = try_charge_locked(neighbours, bytes);
	for (int i = 1; !is_charged && i < CHARGE_TRIES &&
			bytes <= neighbours->available_bytes;
	     i++) {
		clock_sleep_us(clock_now_us() % 200);
		is_charged = try_charge_locked(neighbours, bytes);
	}
	mutex_unlock(&neighbours->lock);
	return is_charged;
}

void
group_adjust(struct neighbours *neighbours, int64_t bytes)
{
	mutex_lock(&neighbours->lock);
	neighbours->ledger.own.charged_bytes += (uint64_t)bytes;
	ledger_exchange(&neighbours->ledger);
	group_sum_locked(neighbours);
	mutex_unlock(&neighbours->lock);
}

void
group_refresh(struct neighbours *neighbours)
{
	mutex_lock(&neighbours->lock);
	ledger_sweep(&neighbours->ledger);
	warn_of_disagreement_locked(&neighbours->ledger);
	group_sum_locked(neighbours);
	mutex_unlock(&neighbours->lock);
}

/* Where state_folder_open() puts the members, if it has. This makes nothing. */
static bool
find_folder(const char *setting, char folder[PATH_MAX])
{
	if (*setting && !realpath(setting, folder))
		snprintf(folder, PATH_MAX, "%s", setting);
	if (*setting)
		return *folder == '/';
	static const char *const parents[] = {"/dev/shm", "/tmp"};
	for (size_t i = 0; i < sizeof(parents) / sizeof(*parents); i++) {
		snprintf(folder, PATH_MAX, "%s/vrampool-%u", parents[i],
			 (unsigned)geteuid());
		struct stat status;
		if (lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) &&
		    status.st_uid == geteuid() && (status.st_mode & 077) == 0)
			return true;
	}
	return false;
}

bool
group_observe(const char *folder_setting, const char *card, const char *group,
	      uint64_t *limit_bytes, uint64_t *charged_bytes)
{
	char folder[PATH_MAX];
	if (!find_folder(folder_setting, folder))
		return false;
	struct ledger *ledger = calloc(1, sizeof(*ledger));
	if (!ledger)
		return false;
	ledger->own.group = hash_name(group);
	ledger->own.limit_bytes = *limit_bytes;
	ledger_observe(ledger, folder, card);
	struct sum sum = add_up(ledger);
	free(ledger);
	bool has_members =
		sum.charged_bytes > 0 || sum.limit_bytes < *limit_bytes;
	*limit_bytes = sum.limit_bytes;
	*charged_bytes = sum.charged_bytes;
	return has_members;
}
