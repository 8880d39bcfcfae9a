#include "budget/group.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/units.h"
#include "budget/ledger.h"

/* Members that charge at the same moment may both back off. */
#define CHARGE_TRIES 4

/* A running member writes its seat again well within this. */
#define UNREADABLE_LIMIT_MS 500

struct neighbours {
	pthread_mutex_t lock; /* Guards all but the atomics. */
	struct roster roster;
	uint64_t abandoned_request;
	_Atomic uint64_t room_bytes;
	_Atomic uint64_t group_bytes; /* Charged to the other members. */
	bool has_group;
};

static uint64_t
hash_name(const char *name)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);
	for (; *name; name++)
		hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
	return hash | 1;
}

/* Adds up the group as last read. Returns the limit in force. */
static uint64_t
tally_locked(struct neighbours *neighbours)
{
	const struct roster *roster = &neighbours->roster;
	uint64_t limit_bytes = roster->own.limit_bytes;
	uint64_t group_bytes = 0;
	for (int i = 0; neighbours->has_group && i < roster->seat_count; i++) {
		const struct seat *seat = &roster->others[i];
		if (seat->group != roster->own.group)
			continue;
		group_bytes += seat->charged_bytes;
		limit_bytes = min_u64(limit_bytes, seat->limit_bytes);
	}
	neighbours->group_bytes = group_bytes;
	neighbours->room_bytes = sub_saturating(
		limit_bytes, group_bytes + roster->own.charged_bytes);
	return limit_bytes;
}

static void
warn_of_disagreement_locked(const struct roster *roster)
{
	for (int i = 0; roster->own.group && i < roster->seat_count; i++) {
		const struct seat *seat = &roster->others[i];
		if (seat->group == roster->own.group &&
		    seat->limit_bytes != roster->own.limit_bytes)
			WARN_ONCE(
				"POOL_GROUP_LIMIT is %s here and %s in another member of the group; the lower one holds",
				units_bytes(roster->own.limit_bytes).text,
				units_bytes(seat->limit_bytes).text);
	}
}

static uint64_t
newest_request_locked(const struct roster *roster, bool counts_answers)
{
	uint64_t newest = 0;
	for (int i = 0; i < roster->seat_count; i++) {
		newest = max_u64(newest, roster->others[i].asked);
		if (counts_answers)
			newest = max_u64(newest, roster->others[i].answered);
	}
	return newest;
}

int
neighbours_join(const char *folder, const char *card, const char *group,
		uint64_t limit_bytes, struct neighbours **out)
{
	struct neighbours *neighbours = calloc(1, sizeof(*neighbours));
	if (!neighbours)
		return ENOMEM;
	struct roster *roster = &neighbours->roster;
	neighbours->has_group = *group;
	roster->own.group = *group ? hash_name(group) : 0;
	roster->own.limit_bytes = *group ? limit_bytes : UINT64_MAX;
	int error = roster_join(roster, folder, card);
	if (error) {
		free(neighbours);
		return error;
	}

	pthread_mutex_init(&neighbours->lock, NULL);
	roster->own.answered = newest_request_locked(roster, true);
	roster_exchange(roster);
	warn_of_disagreement_locked(roster);
	tally_locked(neighbours);
	*out = neighbours;
	return 0;
}

bool
neighbours_have_group(const struct neighbours *neighbours)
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
	struct roster *roster = &neighbours->roster;
	roster->own.charged_bytes += bytes;
	int error = roster_exchange(roster);
	/* A writer can lose its processor half-way. Its charge is not 0. */
	for (int waited_ms = 0; !error && roster->has_unreadable_seat;
	     waited_ms++) {
		clock_sleep_us(1000);
		error = waited_ms < UNREADABLE_LIMIT_MS
				? roster_exchange(roster)
				: EBADMSG;
	}
	uint64_t limit_bytes = tally_locked(neighbours);
	if (!error &&
	    neighbours->group_bytes + roster->own.charged_bytes <= limit_bytes)
		return true;

	if (error)
		WARN_ONCE(
			"cannot use %s (%s); the group gets no more memory until it can",
			roster->path, strerror(error));
	roster->own.charged_bytes -= bytes;
	roster_sweep(roster);
	tally_locked(neighbours);
	return false;
}

bool
neighbours_charge(struct neighbours *neighbours, uint64_t bytes)
{
	pthread_mutex_lock(&neighbours->lock);
	bool is_charged = try_charge_locked(neighbours, bytes);
	for (int i = 1;
	     !is_charged && i < CHARGE_TRIES && bytes <= neighbours->room_bytes;
	     i++) {
		clock_sleep_us(clock_now_us() % 200);
		is_charged = try_charge_locked(neighbours, bytes);
	}
	pthread_mutex_unlock(&neighbours->lock);
	return is_charged;
}

void
neighbours_adjust(struct neighbours *neighbours, int64_t bytes)
{
	pthread_mutex_lock(&neighbours->lock);
	neighbours->roster.own.charged_bytes += (uint64_t)bytes;
	roster_exchange(&neighbours->roster);
	tally_locked(neighbours);
	pthread_mutex_unlock(&neighbours->lock);
}

uint64_t
neighbours_room_bytes(const struct neighbours *neighbours)
{
	return neighbours->room_bytes;
}

uint64_t
neighbours_group_bytes(const struct neighbours *neighbours)
{
	return neighbours->group_bytes;
}

void
neighbours_refresh(struct neighbours *neighbours)
{
	pthread_mutex_lock(&neighbours->lock);
	roster_sweep(&neighbours->roster);
	warn_of_disagreement_locked(&neighbours->roster);
	tally_locked(neighbours);
	pthread_mutex_unlock(&neighbours->lock);
}

static bool
is_awaited_locked(const struct neighbours *neighbours, uint64_t request)
{
	const struct roster *roster = &neighbours->roster;
	for (int i = 0; i < roster->seat_count; i++) {
		const struct seat *seat = &roster->others[i];
		if (seat->limit_bytes > 0 && seat->answered < request &&
		    seat->answered >= neighbours->abandoned_request)
			return true;
	}
	return false;
}

uint64_t
neighbours_ask(struct neighbours *neighbours)
{
	struct roster *roster = &neighbours->roster;
	uint64_t request = 0;
	pthread_mutex_lock(&neighbours->lock);
	if (roster_sweep(roster) == 0 &&
	    is_awaited_locked(neighbours, UINT64_MAX)) {
		request = 1 + max_u64(newest_request_locked(roster, true),
				      max_u64(roster->own.asked,
					      roster->own.answered));
		roster->own.asked = request;
		roster_exchange(roster);
	}
	pthread_mutex_unlock(&neighbours->lock);
	return request;
}

bool
neighbours_have_answered(struct neighbours *neighbours, uint64_t request)
{
	pthread_mutex_lock(&neighbours->lock);
	bool have_answered = roster_sweep(&neighbours->roster) != 0 ||
			     !is_awaited_locked(neighbours, request);
	tally_locked(neighbours);
	pthread_mutex_unlock(&neighbours->lock);
	return have_answered;
}

void
neighbours_give_up(struct neighbours *neighbours, uint64_t request)
{
	pthread_mutex_lock(&neighbours->lock);
	neighbours->abandoned_request = request;
	pthread_mutex_unlock(&neighbours->lock);
}

uint64_t
neighbours_open_request(struct neighbours *neighbours)
{
	struct roster *roster = &neighbours->roster;
	pthread_mutex_lock(&neighbours->lock);
	/* Writing the own seat each time is also what repairs a damaged file.
	 */
	uint64_t request = roster_exchange(roster) == 0
				   ? newest_request_locked(roster, false)
				   : 0;
	if (request <= roster->own.answered)
		request = 0;
	tally_locked(neighbours);
	pthread_mutex_unlock(&neighbours->lock);
	return request;
}

void
neighbours_answer(struct neighbours *neighbours, uint64_t request)
{
	pthread_mutex_lock(&neighbours->lock);
	neighbours->roster.own.answered = request;
	roster_exchange(&neighbours->roster);
	pthread_mutex_unlock(&neighbours->lock);
}
