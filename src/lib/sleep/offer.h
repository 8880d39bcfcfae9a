/*
 * offer.h: what a sleep could take off a card, going by what earlier ones have
 * run into. The caller holds the background lock.
 */
#pragma once

#include "device/device.h"
#include "stats/sleep.h"

/* Looks at the pool and for obstacles again, unless that is too soon. */
void offer_refresh(struct device *device);

/* It is quick, and goes by the last look. */
uint64_t offer_bytes(struct device *device);

/* Whether the last sleep has failed too recently for another. */
bool offer_is_suspended(void);

/* Takes the outcome of a sleep on one card, or with NULL on all. */
void offer_note_sleep(struct device *device, const struct sleep_report *report);
