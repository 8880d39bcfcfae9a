#include "budget/needs.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/options.h"
#include "base/units.h"

#define MOVE_NOTE_MS 100

bool
needs_have_audience(const struct budget *budget)
{
	return budget->neighbours &&
	       budget->neighbours->ledger.statuses.has_others;
}

static uint64_t
held_bytes(const struct budget *budget)
{
	return sub_saturating(budget->held_bytes + budget->overhead_bytes,
			      budget->managed_bytes);
}

static void
exchange_locked(const struct budget *budget)
{
	struct ledger *ledger = &budget->neighbours->ledger;
	ledger->statuses.own.held_bytes = held_bytes(budget);
	ledger->statuses.own.copied_bytes = budget->neighbours->copied_bytes;
	/* A member that has died must not count against the group. */
	ledger_sweep(ledger);
	group_sum_locked(budget->neighbours);
}

static struct ranking *
new_ranking(const struct budget *budget, int other_count)
{
	struct ranking *ranking =
		calloc(1, sizeof(*ranking) + (size_t)(1 + other_count) *
						     sizeof(*ranking->members));
	if (ranking)
		*ranking = (struct ranking){budget->total_bytes, .count = 1};
	return ranking;
}

static void
copy_locked(const struct ledger *ledger, struct ranking *ranking)
{
	const struct status_table *table = &ledger->statuses;
	ranking->members[0].status = table->own;
	ranking->newest_request = ledger_newest_request(ledger, false);
	for (int i = 0; i < table->count || i < ledger->entry_count; i++) {
		const struct status *status =
			i < table->count ? status_table_at(table, i) : NULL;
		if (status)
			ranking->members[ranking->count++].status = *status;
		if (status || ledger->others[i].check)
			ranking->has_lower_priority |=
				(status ? status->priority : PRIORITY_NORMAL) <
				table->own.priority;
	}
}

static struct ranking *
copy(const struct budget *budget, bool reads)
{
	struct neighbours *neighbours = budget->neighbours;
	if (!neighbours)
		return new_ranking(budget, 0);
	mutex_lock(&neighbours->lock);
	if (reads)
		exchange_locked(budget);
	struct ranking *ranking =
		new_ranking(budget, neighbours->ledger.statuses.count);
	if (ranking)
		copy_locked(&neighbours->ledger, ranking);
	mutex_unlock(&neighbours->lock);
	return ranking;
}

struct ranking *
needs_read(const struct budget *budget)
{
	return copy(budget, true);
}

struct ranking *
needs_recall(const struct budget *budget)
{
	return copy(budget, false);
}

/* It gives NULL, with nothing to end, if there is no ledger. */
static struct status *
begin_change(const struct budget *budget)
{
	if (!budget->neighbours)
		return NULL;
	mutex_lock(&budget->neighbours->lock);
	return &budget->neighbours->ledger.statuses.own;
}

static void
end_change(const struct budget *budget)
{
	exchange_locked(budget);
	mutex_unlock(&budget->neighbours->lock);
}

void
needs_publish(const struct budget *budget, const struct need *need)
{
	struct status *own = begin_change(budget);
	if (!own)
		return;
	own->need = *need;
	own->need.measured_ms = (uint32_t)clock_now_ms();
	end_change(budget);
}

void
needs_withdraw(const struct budget *budget)
{
	needs_publish(budget, &(struct need){0});
}

void
needs_offer(const struct budget *budget, const struct offer *offer)
{
	struct status *own = begin_change(budget);
	if (!own)
		return;
	own->offer = *offer;
	end_change(budget);
}

void
needs_note_wake(const struct budget *budget)
{
	struct status *own = begin_change(budget);
	if (!own)
		return;
	own->need = (struct need){0};
	own->offer.idle_in_ms = (uint32_t)max_u64(own->offer.idle_in_ms, 1);
	own->offer.preempt_in_ms =
		(uint32_t)max_u64(own->offer.preempt_in_ms, 1);
	end_change(budget);
}

void
needs_note_move(const struct budget *budget, uint64_t copied_bytes)
{
	if (!budget->neighbours)
		return;
	budget->neighbours->copied_bytes += copied_bytes;
	uint64_t now_ms = clock_now_ms();
	if (now_ms < budget->neighbours->move_noted_ms + MOVE_NOTE_MS)
		return;
	budget->neighbours->move_noted_ms = now_ms;
	struct status *own = begin_change(budget);
	/* A waiter cannot renew its need while its own pages move. */
	if (own->need.is_wake)
		own->need.measured_ms = (uint32_t)now_ms;
	end_change(budget);
}

/* With neither sleep nor a priority, only its own limits refuse a job. */
static bool
gives_way(const struct status_table *table)
{
	return table->has_higher_priority &&
	       (table->own.makes_offers ||
		table->own.priority != PRIORITY_NORMAL);
}

uint64_t
needs_spare_bytes(const struct budget *budget)
{
	if (!budget->neighbours ||
	    !gives_way(&budget->neighbours->ledger.statuses))
		return UINT64_MAX;
	struct ranking *ranking = needs_read(budget);
	uint64_t bytes = ranking ? ranking_spare_bytes(ranking) : UINT64_MAX;
	free(ranking);
	return bytes;
}

bool
needs_forbid_refill(const struct budget *budget)
{
	struct ranking *ranking =
		needs_have_audience(budget) ? needs_read(budget) : NULL;
	bool forbids =
		ranking &&
		ranking_has_need(ranking, ranking->members[0].status.priority);
	free(ranking);
	return forbids;
}
