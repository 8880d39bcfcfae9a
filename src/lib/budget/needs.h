/*
 * needs.h: publishes this member's need and offer on a card, and reads the
 * others'. Thread-safe. With no ledger, the member is alone.
 */
#pragma once

#include "budget/budget.h"
#include "budget/ranking.h"

/* Whether another member had a status when the ledger was last read. */
bool needs_have_audience(const struct budget *budget);

/*
 * The running members' statuses, as they are now or as they were last read. The
 * caller frees the copy. NULL if the host has no memory.
 */
struct ranking *needs_read(const struct budget *budget);
struct ranking *needs_recall(const struct budget *budget);

/*
 * A need must be published again within STATUS_STALE_MS. Of several threads',
 * the latest stands.
 */
void needs_publish(const struct budget *budget, const struct need *need);
void needs_withdraw(const struct budget *budget);

void needs_offer(const struct budget *budget, const struct offer *offer);

/* Withdraws the need of a wake that has its room, and says that it is busy. */
void needs_note_wake(const struct budget *budget);

/* For each page of a sleep, and with 0 of a wake: the job has not stopped. */
void needs_note_move(const struct budget *budget, uint64_t copied_bytes);

/*
 * What waiting jobs of a higher priority leave for this one to take. There is
 * no bound for a job of normal priority that cannot sleep.
 */
uint64_t needs_spare_bytes(const struct budget *budget);

/* Whether memory that this job could do without is needed by another. */
bool needs_forbid_refill(const struct budget *budget);
