/*
 * group.h: the other vrampool processes on a card: the limit that a group
 * of them shares, and their requests for memory. Thread-safe.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct neighbours;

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

/* These two are as of the last charge or refresh, and cost no system call. */
uint64_t group_available_bytes(const struct neighbours *neighbours);
uint64_t group_other_bytes(const struct neighbours *neighbours);

/* Reads the others again, and releases what the dead were charged. */
void group_refresh(struct neighbours *neighbours);

/*
 * Asks the others for their free memory. Gives 0 if there is nobody to ask, or
 * else a number for requests_have_answered(). That does not wait for a member
 * that left the previous request unanswered.
 */
uint64_t requests_ask(struct neighbours *neighbours);
bool requests_have_answered(struct neighbours *neighbours, uint64_t request);
void requests_give_up(struct neighbours *neighbours, uint64_t request);

/* The newest request that this process has not answered, or 0. */
uint64_t requests_open_request(struct neighbours *neighbours);
void requests_answer(struct neighbours *neighbours, uint64_t request);
