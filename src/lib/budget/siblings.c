#include "budget/siblings.h"

#include "base/units.h"

/* An entry has its floor in MiB, with this bit while that is suspended. */
#define SUSPENDED (UINT32_C(1) << 31)

/* The siblings on this card, as last read. */
struct siblings {
	int count;
	uint64_t floor_bytes;
	uint64_t kept_floor_bytes; /* Of those that are not suspended. */
	bool has_request;
};

static bool
is_sibling(const struct ledger_entry *own, const struct ledger_entry *other)
{
	return (own->group && own->group == other->group) ||
	       (own->launch && own->launch == other->launch) ||
	       (own->family && own->family == other->family);
}

static struct siblings
find_siblings(const struct ledger *ledger)
{
	struct siblings siblings = {0};
	for (int i = 0; i < ledger->entry_count; i++) {
		const struct ledger_entry *entry = &ledger->others[i];
		if (!is_sibling(&ledger->own, entry))
			continue;
		uint64_t bytes = (entry->floor & ~SUSPENDED) * MIB;
		siblings.count++;
		siblings.floor_bytes += bytes;
		siblings.kept_floor_bytes +=
			entry->floor & SUSPENDED ? 0 : bytes;
		siblings.has_request |= entry->asked > ledger->own.answered;
	}
	return siblings;
}

/*
 * It yields from a sibling's first request until no sibling is left, and while
 * their floors do not fit together. Of two that have hardly used theirs, the
 * one that works elsewhere yields, and failing that the one that came later.
 */
static bool
must_yield_locked(struct neighbours *neighbours, const struct floor_use *use)
{
	const struct ledger *ledger = &neighbours->ledger;
	struct siblings siblings = find_siblings(ledger);
	neighbours->has_sibling_asked =
		siblings.count > 0 &&
		(neighbours->has_sibling_asked || siblings.has_request);
	uint64_t others_bytes = use->works_elsewhere
					? siblings.floor_bytes
					: siblings.kept_floor_bytes;
	return use->is_hardly_used && siblings.count > 0 &&
	       (neighbours->has_sibling_asked ||
		use->floor_bytes + others_bytes >
			min_u64(use->card_bytes, ledger->own.limit_bytes));
}

static uint32_t
floor_word(const struct floor_use *use, bool is_suspended)
{
	return (uint32_t)(use->floor_bytes / MIB) |
	       (is_suspended ? SUSPENDED : 0);
}

bool
siblings_need_floor(struct neighbours *neighbours, const struct floor_use *use)
{
	struct ledger *ledger = &neighbours->ledger;
	mutex_lock(&neighbours->lock);
	/* Nothing is yielded to the dead. */
	if (!ledger->own.floor ||
	    (use->is_hardly_used && find_siblings(ledger).count > 0))
		ledger_sweep(ledger);
	bool yields = must_yield_locked(neighbours, use);
	if (ledger->own.floor != floor_word(use, yields)) {
		ledger->own.floor = floor_word(use, yields);
		ledger_exchange(ledger);
	}
	mutex_unlock(&neighbours->lock);
	return yields;
}
