/* requests.h: neighbours' requests for free memory. Thread-safe. */
#pragma once

#include "budget/group.h"

/*
 * Asks the others for their free memory. Gives 0 if there is nobody to ask, or
 * else a number for requests_have_answered(). That does not wait for a member
 * that left the previous request unanswered.
 */
uint64_t requests_ask(struct neighbours *neighbours);
bool requests_have_answered(struct neighbours *neighbours, uint64_t request);
void requests_give_up(struct neighbours *neighbours, uint64_t request);

/* The number that this process last asked with, or 0. */
uint64_t requests_latest(struct neighbours *neighbours);

/* The newest request that this process has not answered, or 0. */
uint64_t requests_unanswered(struct neighbours *neighbours);
void requests_answer(struct neighbours *neighbours, uint64_t request);
