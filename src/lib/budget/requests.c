#include "budget/requests.h"

#include "base/clock.h"
#include "base/units.h"

static bool
is_awaited_locked(struct neighbours *neighbours, uint64_t request)
{
	const struct ledger *ledger = &neighbours->ledger;
	/* After damage, a running member soon has an entry again. */
	group_sum_locked(neighbours);
	if (neighbours->unlisted_count > 0 &&
	    !neighbours->has_abandoned_unlisted)
		return true;
	for (int i = 0; i < ledger->entry_count; i++) {
		const struct ledger_entry *entry = &ledger->others[i];
		if (entry->limit_bytes > 0 && entry->answered < request &&
		    entry->answered >= neighbours->abandoned_request)
			return true;
	}
	return false;
}

uint64_t
requests_ask(struct neighbours *neighbours)
{
	struct ledger *ledger = &neighbours->ledger;
	uint64_t request = 0;
	mutex_lock(&neighbours->lock);
	if (ledger_sweep(ledger) == 0 &&
	    is_awaited_locked(neighbours, UINT64_MAX)) {
		request = 1 + max_u64(ledger_newest_request(ledger, true),
				      max_u64(ledger->own.asked,
					      ledger->own.answered));
		/* The time also passes the numbers that a new file lacks. */
		request = max_u64(request, clock_now_us());
		ledger->own.asked = request;
		ledger_exchange(ledger);
	}
	mutex_unlock(&neighbours->lock);
	return request;
}

bool
requests_have_answered(struct neighbours *neighbours, uint64_t request)
{
	mutex_lock(&neighbours->lock);
	bool have_answered = ledger_sweep(&neighbours->ledger) != 0 ||
			     !is_awaited_locked(neighbours, request);
	group_sum_locked(neighbours);
	mutex_unlock(&neighbours->lock);
	return have_answered;
}

void
requests_give_up(struct neighbours *neighbours, uint64_t request)
{
	mutex_lock(&neighbours->lock);
	neighbours->abandoned_request = request;
	neighbours->has_abandoned_unlisted = true;
	mutex_unlock(&neighbours->lock);
}

uint64_t
requests_latest(struct neighbours *neighbours)
{
	mutex_lock(&neighbours->lock);
	uint64_t request = neighbours->ledger.own.asked;
	mutex_unlock(&neighbours->lock);
	return request;
}

uint64_t
requests_unanswered(struct neighbours *neighbours)
{
	struct ledger *ledger = &neighbours->ledger;
	mutex_lock(&neighbours->lock);
	/* Writing our entry each time is also what repairs a damaged file. */
	uint64_t request = ledger_exchange(ledger) == 0
				   ? ledger_newest_request(ledger, false)
				   : 0;
	if (request <= ledger->own.answered)
		request = 0;
	group_sum_locked(neighbours);
	mutex_unlock(&neighbours->lock);
	return request;
}

void
requests_answer(struct neighbours *neighbours, uint64_t request)
{
	mutex_lock(&neighbours->lock);
	neighbours->ledger.own.answered = request;
	ledger_exchange(&neighbours->ledger);
	mutex_unlock(&neighbours->lock);
}
