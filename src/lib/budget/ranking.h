/*
 * ranking.h: whose need comes first on a card, and who sleeps for it.
 *
 * Every member works this out from the same statuses, and does its own share.
 * These functions use nothing but the copy that they are given.
 */
#pragma once

#include <stdbool.h>

#include "budget/status.h"

/* Nobody waits for a job that will be ready to sleep only after this. */
#define RANKING_SOON_MS 30000

struct ranked {
	struct status status;
	/* These are ranking.c's own. */
	bool is_covered;
	bool is_hopeless;
	uint64_t share_bytes;
};

struct ranking {
	uint64_t total_bytes; /* Of the card. */
	/* What this member has measured since it read the statuses, or zeros.
	 */
	struct free_room room;
	uint64_t newest_request;
	bool has_lower_priority;
	int count;
	struct ranked members[]; /* The first is this one. */
};

enum outlook {
	OUTLOOK_FITS,
	OUTLOOK_COVERED, /* Others are about to sleep for it. */
	OUTLOOK_SOON,    /* They will, unless they make another call. */
	OUTLOOK_OPEN,    /* One has yet to answer, or to take its own room. */
	OUTLOOK_NONE,
};

struct verdict {
	enum outlook outlook;
	/* Both count the room that needs ahead of it have a claim on. */
	uint64_t card_lacking_bytes;
	uint64_t group_lacking_bytes;
	uint64_t ahead_bytes;  /* All those needs, claim or none. */
	uint64_t copied_bytes; /* By the others' sleeps. */
};

/* Judges this member's need. `request` is the one that it began with. */
struct verdict ranking_judge(struct ranking *ranking, uint64_t request);

struct share {
	uint64_t bytes; /* 0 if there is nothing to do. */
	bool preempts;
	const struct status *asker;
};

/* What this member is to take off the card for the need whose turn it is. */
struct share ranking_share(struct ranking *ranking);

/* Whether another member of at least that priority has a need. */
bool ranking_has_need(const struct ranking *ranking, int priority);

/* What the needs of a higher priority leave for this member's growth. */
uint64_t ranking_spare_bytes(struct ranking *ranking);
