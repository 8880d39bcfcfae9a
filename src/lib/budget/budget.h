/*
 * budget.h: what the process holds on one card, against its cap and its group.
 *
 * A route reserves before it asks the driver and commits afterwards, so threads
 * cannot overshoot the cap together, and a failed call leaves no mark on the
 * peak. No lock is needed.
 */
#pragma once

#include <stdatomic.h>

#include "budget/group.h"

/* With no cap only the driver refuses. WSL2's can pass the card's total. */
#define BUDGET_UNLIMITED_BYTES (UINT64_C(1) << 45)

struct budget {
	uint64_t total_bytes;
	_Atomic uint64_t cap_bytes;    /* `vrampool limit` changes it. */
	struct neighbours *neighbours; /* NULL with no usable state folder. */
	/* Allocations that count against the cap: committed and reserved. */
	_Atomic uint64_t charged_bytes;
	/* What is committed, with managed memory, which the cap leaves out. */
	_Atomic uint64_t held_bytes;
	_Atomic uint64_t peak_held_bytes;
	_Atomic uint64_t managed_bytes;
	/* In host copies. It is charged, but not held, nor the group's. */
	_Atomic uint64_t sleeping_bytes;
	_Atomic uint64_t *published_sleeping_bytes; /* NULL for none. */
	/* In host pages that the card reads. It is neither charged nor held. */
	_Atomic uint64_t spilled_bytes;
	_Atomic uint64_t peak_spilled_bytes;
	/* The most that was held and spilled together, at any spill. */
	_Atomic uint64_t peak_with_spill_bytes;
	/* All that was ever reserved or added. It never falls. */
	_Atomic uint64_t grown_bytes;
	/* What the context itself costs. It counts against the cap too. */
	_Atomic uint64_t overhead_bytes;
	atomic_bool is_overhead_known;
	/* Whether NVML's figure is shown to be ours, and the tries at that. */
	atomic_bool is_overhead_proven;
	atomic_uint proof_count;
	_Atomic uint64_t next_proof_ms;
};

void budget_init(struct budget *budget, uint64_t total_bytes,
		 uint64_t cap_bytes);

/* Whether anything but the card limits the process. */
bool budget_is_capped(const struct budget *budget);

/* The most that allocations may add up to, and what is left of that. */
uint64_t budget_allowance_bytes(const struct budget *budget);
uint64_t budget_available_bytes(const struct budget *budget);

/* What is left of the process's own cap, whatever its group holds. */
uint64_t budget_own_available_bytes(const struct budget *budget);

/* What is charged and on the card, or about to be. */
uint64_t budget_charged_on_card_bytes(const struct budget *budget);

/* What the rest of the group was last seen to hold. */
uint64_t budget_group_bytes(const struct budget *budget);

/* Looks again at what the rest of the group holds. */
void budget_refresh(struct budget *budget);

/* It also refuses room that a job of a higher priority is waiting for. */
bool budget_reserve(struct budget *budget, uint64_t bytes);

/* For pages that replace sleeping ones, which the cap has counted already. */
bool budget_reserve_for_wake(struct budget *budget, uint64_t bytes);

/* Ends a reservation with what the driver really gave: 0 after a failure. */
void budget_commit(struct budget *budget, uint64_t reserved_bytes,
		   uint64_t taken_bytes);

/* Committed memory has gone back to the driver. */
void budget_release(struct budget *budget, uint64_t bytes);

/* A host copy is counted apart from the page that it replaces. */
void budget_add_sleeping(struct budget *budget, uint64_t bytes);
void budget_drop_sleeping(struct budget *budget, uint64_t bytes);

/* Raises the peaks, once spilled pages are in use. */
void budget_note_spill(struct budget *budget);

void budget_add_managed(struct budget *budget, uint64_t bytes);
void budget_remove_managed(struct budget *budget, uint64_t bytes);
void budget_set_overhead(struct budget *budget, uint64_t bytes);
