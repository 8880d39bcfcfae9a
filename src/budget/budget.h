/*
 * budget.h: what the process holds on one card, against its cap.
 *
 * A route reserves before it asks the driver and settles afterwards, so threads
 * cannot overshoot the cap together, and a failed call leaves no mark on the
 * peak. No lock is needed.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct budget {
	uint64_t total_bytes;
	uint64_t cap_bytes;
	/* What counts against the cap: settled and reserved. */
	_Atomic uint64_t charged_bytes;
	/* What is settled, with managed memory, which the cap leaves out. */
	_Atomic uint64_t held_bytes;
	_Atomic uint64_t peak_held_bytes;
	_Atomic uint64_t managed_bytes;
};

void budget_init(struct budget *budget, uint64_t total_bytes,
		 uint64_t cap_bytes);

/* Whether the cap is below the card. */
bool budget_is_capped(const struct budget *budget);

uint64_t budget_room_bytes(const struct budget *budget);

bool budget_reserve(struct budget *budget, uint64_t bytes);

/* Ends a reservation with what the driver really gave: 0 after a failure. */
void budget_settle(struct budget *budget, uint64_t reserved_bytes,
		   uint64_t taken_bytes);

/* Settled memory has gone back to the driver. */
void budget_credit(struct budget *budget, uint64_t bytes);

void budget_add_managed(struct budget *budget, uint64_t bytes);
void budget_remove_managed(struct budget *budget, uint64_t bytes);
