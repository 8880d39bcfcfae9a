#include "budget/group.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/units.h"
#include "budget/ledger.h"

/* Members that charge at the same moment may both back off. */
#define CHARGE_TRIES 4

/* A running member writes its entry again well within this. */
#define UNREADABLE_LIMIT_MS 500

static uint64_t
hash_name(const char *name)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);
	for (; *name; name++)
		hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
	return hash | 1;
}

uint64_t
group_sum_locked(struct neighbours *neighbours)
{
	const struct ledger *ledger = &neighbours->ledger;
	uint64_t limit_bytes = ledger->own.limit_bytes;
	uint64_t group_bytes = 0;
	for (int i = 0; neighbours->has_group && i < ledger->entry_count; i++) {
		const struct ledger_entry *entry = &ledger->others[i];
		if (entry->group != ledger->own.group)
			continue;
		group_bytes += entry->charged_bytes;
		limit_bytes = min_u64(limit_bytes, entry->limit_bytes);
	}
	neighbours->group_bytes = group_bytes;
	neighbours->available_bytes = sub_saturating(
		limit_bytes, group_bytes + ledger->own.charged_bytes);
	return limit_bytes;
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
	int error = ledger_join(ledger, folder, card);
	if (error) {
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
	/* A writer can lose its processor half-way. Its charge is not 0. */
	for (int waited_ms = 0; !error && ledger->has_unreadable_entry;
	     waited_ms++) {
		clock_sleep_us(1000);
		error = waited_ms < UNREADABLE_LIMIT_MS
				? ledger_exchange(ledger)
				: EBADMSG;
	}
	uint64_t limit_bytes = group_sum_locked(neighbours);
	if (!error &&
	    neighbours->group_bytes + ledger->own.charged_bytes <= limit_bytes)
		return true;

	if (error)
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
