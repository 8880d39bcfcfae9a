/*
 * ledger.h: how much of each card is in use, by all the processes that share
 * it. Cards are numbered as in SIMGPU_CARDS, whatever is visible. The caller
 * holds the driver lock; no lock is held between processes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "../simgpu.h"

/* Opening is enough for watching. Both explain a failure on stderr. */
bool ledger_open(void);
bool ledger_join(void);

/* Returns false, and charges nothing, if the card has no room. */
bool ledger_charge(int card, uint64_t bytes);
void ledger_credit(int card, uint64_t bytes);

uint64_t ledger_used_bytes(int card);

/* These need no lock. */
uint64_t ledger_peak_bytes(int card);
bool ledger_next_user(int card, struct simgpu_user *user);
