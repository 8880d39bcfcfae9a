#include "budget/ranking.h"

#include <stddef.h>

#include "base/units.h"

#define EACH_MEMBER(name, ranking)                                             \
	for (struct ranked * (name) = (ranking)->members;                      \
	     (name) < (ranking)->members + (ranking)->count; (name)++)

struct lack {
	uint64_t card_bytes;
	uint64_t group_bytes;
};

static bool
has_need(const struct ranked *member)
{
	return member->status.need.stage != NEED_NONE;
}

static bool
is_waiter(const struct ranked *member)
{
	return has_need(member) && member->status.need.is_wake;
}

static bool
is_in_group_of(const struct ranked *a, const struct ranked *b)
{
	return a->status.group && a->status.group == b->status.group;
}

/* A request fails if it is passed over, and a wake only waits. */
static bool
is_ahead(const struct ranked *first, const struct ranked *second)
{
	const struct status *a = &first->status;
	const struct status *b = &second->status;
	if (a->priority != b->priority)
		return a->priority > b->priority;
	if (a->need.is_wake != b->need.is_wake)
		return b->need.is_wake;
	if (a->need.since_ms != b->need.since_ms)
		return a->need.since_ms < b->need.since_ms;
	return a->id < b->id;
}

static struct ranked *
next_need(struct ranking *ranking, const struct ranked *previous)
{
	struct ranked *next = NULL;
	EACH_MEMBER(member, ranking)
	if (has_need(member) && (!previous || is_ahead(previous, member)) &&
	    (!next || is_ahead(member, next)))
		next = member;
	return next;
}

/* It cannot fit before another waiter has run, so it must not hold that up. */
static bool
is_hopeless(struct ranking *ranking, const struct ranked *asker)
{
	uint64_t bytes = asker->status.need.bytes + asker->status.held_bytes;
	EACH_MEMBER(other, ranking)
	if (other != asker && is_waiter(other))
		bytes += sub_saturating(other->status.held_bytes,
					other->status.offer.bytes);
	return bytes > ranking->total_bytes;
}

/* Among equals, a need that nobody can meet for now is passed. */
static bool
has_claim(const struct ranked *first, const struct ranked *second)
{
	if (!has_need(first) || !is_ahead(first, second))
		return false;
	return first->status.priority > second->status.priority
		       ? !first->is_hopeless || first->is_covered
		       : first->is_covered &&
				 first->status.need.stage != NEED_DEFERRED;
}

static struct lack
lack_of(struct ranking *ranking, const struct ranked *asker)
{
	const struct need *need = &asker->status.need;
	struct lack all = {need->bytes, need->bytes};
	EACH_MEMBER(other, ranking)
	{
		uint64_t bytes =
			has_claim(other, asker) ? other->status.need.bytes : 0;
		all.card_bytes += bytes;
		all.group_bytes += is_in_group_of(other, asker) ? bytes : 0;
	}
	/* The asker's figures may be older than the latest sleep. */
	uint64_t seen_bytes = is_in_group_of(ranking->members, asker)
				      ? ranking->room.group_bytes
				      : 0;
	return (struct lack){
		sub_saturating(all.card_bytes,
			       max_u64(need->room.card_bytes,
				       ranking->room.card_bytes)),
		sub_saturating(all.group_bytes,
			       max_u64(need->room.group_bytes, seen_bytes))};
}

static bool
is_nothing(struct lack lack)
{
	return lack.card_bytes == 0 && lack.group_bytes == 0;
}

static bool
is_idle(const struct ranked *member)
{
	return is_waiter(member) || member->status.offer.idle_in_ms == 0;
}

/* With a request's number, it may also be one that is not ready yet. */
static bool
would_give(const struct ranked *giver, const struct ranked *asker,
	   uint64_t request)
{
	const struct offer *offer = &giver->status.offer;
	int lead = asker->status.priority - giver->status.priority;
	if (giver == asker || offer->bytes == 0 || has_claim(giver, asker))
		return false;
	if (is_waiter(giver))
		return lead >= 0 || giver->is_hopeless;
	uint32_t limit_ms = request ? RANKING_SOON_MS : 0;
	if (lead > 0 && offer->preempt_in_ms <= limit_ms)
		return true;
	return lead >= 0 &&
	       (offer->idle_in_ms == 0 || (offer->idle_in_ms <= limit_ms &&
					   offer->busy_request < request));
}

static bool
is_covered(struct ranking *ranking, const struct ranked *asker,
	   uint64_t request)
{
	struct lack lack = lack_of(ranking, asker);
	EACH_MEMBER(giver, ranking)
	{
		if (!would_give(giver, asker, request))
			continue;
		uint64_t bytes = giver->status.offer.bytes;
		lack.card_bytes = sub_saturating(lack.card_bytes, bytes);
		if (is_in_group_of(giver, asker))
			lack.group_bytes =
				sub_saturating(lack.group_bytes, bytes);
	}
	return is_nothing(lack);
}

/* Each need depends only on those ahead of it. */
static void
rank(struct ranking *ranking)
{
	EACH_MEMBER(member, ranking)
	{
		member->is_covered = false;
		member->is_hopeless =
			has_need(member) && is_hopeless(ranking, member);
	}
	for (struct ranked *asker = NULL; (asker = next_need(ranking, asker));)
		asker->is_covered = is_covered(ranking, asker, 0);
}

/* A need ahead that is about to end may leave more than it seems to. */
static bool
may_change(struct ranking *ranking, const struct ranked *other,
	   uint64_t request)
{
	const struct status *status = &other->status;
	if (status->makes_offers && status->offer.seen_request < request)
		return true;
	return has_claim(other, ranking->members) &&
	       (status->need.stage == NEED_ASKING ||
		(status->need.stage == NEED_PRESSING &&
		 is_nothing(lack_of(ranking, other))));
}

struct verdict
ranking_judge(struct ranking *ranking, uint64_t request)
{
	rank(ranking);
	const struct ranked *own = ranking->members;
	struct lack lack = lack_of(ranking, own);
	struct verdict verdict = {.outlook = OUTLOOK_NONE,
				  .card_lacking_bytes = lack.card_bytes,
				  .group_lacking_bytes = lack.group_bytes};
	EACH_MEMBER(other, ranking)
	{
		if (other == own)
			continue;
		verdict.copied_bytes += other->status.copied_bytes;
		if (has_need(other) && is_ahead(other, own))
			verdict.ahead_bytes += other->status.need.bytes;
		if (may_change(ranking, other, request))
			verdict.outlook = OUTLOOK_OPEN;
	}
	if (is_nothing(lack))
		verdict.outlook = OUTLOOK_FITS;
	else if (own->is_covered)
		verdict.outlook = OUTLOOK_COVERED;
	else if (is_covered(ranking, own, request))
		verdict.outlook = OUTLOOK_SOON;
	return verdict;
}

/* The idle come before the busy, and then the lowest and the longest idle. */
static bool
gives_before(const struct ranked *first, const struct ranked *second)
{
	const struct status *a = &first->status;
	const struct status *b = &second->status;
	if (is_idle(first) != is_idle(second))
		return is_idle(first);
	if (a->priority != b->priority)
		return a->priority < b->priority;
	/* The time of a busy job's latest call keeps changing. */
	if (is_idle(first) && a->offer.active_ms != b->offer.active_ms)
		return a->offer.active_ms < b->offer.active_ms;
	return a->id < b->id;
}

static struct ranked *
next_giver(struct ranking *ranking, const struct ranked *asker,
	   const struct ranked *previous)
{
	struct ranked *next = NULL;
	EACH_MEMBER(member, ranking)
	if (would_give(member, asker, 0) &&
	    (!previous || gives_before(previous, member)) &&
	    (!next || gives_before(member, next)))
		next = member;
	return next;
}

static void
divide(struct ranking *ranking, const struct ranked *asker, uint64_t bytes,
       bool is_for_group)
{
	for (struct ranked *giver = NULL;
	     bytes > 0 && (giver = next_giver(ranking, asker, giver));) {
		if (is_for_group && !is_in_group_of(giver, asker))
			continue;
		uint64_t share_bytes = min_u64(
			bytes, giver->status.offer.bytes - giver->share_bytes);
		giver->share_bytes += share_bytes;
		bytes -= share_bytes;
	}
}

struct share
ranking_share(struct ranking *ranking)
{
	rank(ranking);
	struct ranked *asker = NULL;
	do
		asker = next_need(ranking, asker);
	while (asker && (!asker->is_covered ||
			 asker->status.need.stage == NEED_DEFERRED));
	if (!asker || asker->status.need.stage != NEED_PRESSING)
		return (struct share){0};

	EACH_MEMBER(member, ranking)
	member->share_bytes = 0;
	/* What the group gives also leaves the card. */
	struct lack lack = lack_of(ranking, asker);
	divide(ranking, asker, lack.group_bytes, true);
	divide(ranking, asker,
	       sub_saturating(lack.card_bytes, lack.group_bytes), false);
	const struct ranked *own = ranking->members;
	return (struct share){own->share_bytes, !is_idle(own), &asker->status};
}

bool
ranking_has_need(const struct ranking *ranking, int priority)
{
	for (int i = 1; i < ranking->count; i++)
		if (has_need(&ranking->members[i]) &&
		    ranking->members[i].status.priority >= priority)
			return true;
	return false;
}

uint64_t
ranking_spare_bytes(struct ranking *ranking)
{
	rank(ranking);
	const struct ranked *own = ranking->members;
	struct free_room room = {UINT64_MAX, UINT64_MAX};
	struct lack claimed = {0};
	EACH_MEMBER(other, ranking)
	{
		const struct need *need = &other->status.need;
		if (other->status.priority <= own->status.priority ||
		    !has_claim(other, own))
			continue;
		room.card_bytes =
			min_u64(room.card_bytes, need->room.card_bytes);
		claimed.card_bytes += need->bytes;
		if (!is_in_group_of(other, own))
			continue;
		room.group_bytes =
			min_u64(room.group_bytes, need->room.group_bytes);
		claimed.group_bytes += need->bytes;
	}
	return min_u64(sub_saturating(room.card_bytes, claimed.card_bytes),
		       sub_saturating(room.group_bytes, claimed.group_bytes));
}
