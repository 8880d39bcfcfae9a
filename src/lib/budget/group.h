/* group.h: the limit that processes share on a card. Thread-safe. */
#pragma once

#include "base/lock.h"
#include "budget/ledger.h"

/* The vrampool processes on one card. The atomics are as last read. */
struct neighbours {
	struct mutex lock; /* Guards all but the atomics. */
	struct ledger ledger;
	int unlisted_count; /* Members with a claim, but no readable entry. */
	/* What has been waited for in vain. */
	uint64_t abandoned_request;
	bool has_abandoned_unlisted;
	bool has_abandoned_unreadable;
	bool has_sibling_asked;
	_Atomic uint64_t available_bytes;
	_Atomic uint64_t group_bytes;  /* Charged to the other members. */
	_Atomic uint64_t copied_bytes; /* For the next status. */
	_Atomic uint64_t move_noted_ms;
	atomic_bool is_floor_suspended;
	bool has_group;
};

/* With an empty group there is no limit. Returns 0 or an errno value. */
int group_join(const char *folder, const char *card, const char *group,
	       uint64_t limit_bytes, struct neighbours **out);

bool group_is_set(const struct neighbours *neighbours);

/*
 * Raises this process's charge, unless that takes the group over its limit.
 * Checking and charging are one step.
 */
bool group_charge(struct neighbours *neighbours, uint64_t bytes);

/* Changes the charge with no check, by an amount that may be negative. */
void group_adjust(struct neighbours *neighbours, int64_t bytes);

/* Adds up the group as last read. Returns the limit in force. */
uint64_t group_sum_locked(struct neighbours *neighbours);

/* Reads the others again, and releases what the dead were charged. */
void group_refresh(struct neighbours *neighbours);

/*
 * For a process that has not joined: what the members hold, and their limit if
 * that is lower. False if they show neither. It starts no thread.
 */
bool group_observe(const char *folder_setting, const char *card,
		   const char *group, uint64_t *limit_bytes,
		   uint64_t *charged_bytes);
