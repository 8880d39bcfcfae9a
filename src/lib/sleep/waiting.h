/* waiting.h: a wake's wait for room on a card. It is for the waking thread. */
#pragma once

#include "device/device.h"
#include "stats/sleep.h"

/* It starts zeroed, but for the deadline. */
struct waiting {
	uint64_t deadline_ms; /* UINT64_MAX is none. */

	/* The rest is waiting.c's own. */
	uint64_t since_ms; /* 0 until it has had to wait. */
	bool is_refused;   /* The latest try was not let begin. */
	bool is_answered;  /* The neighbours have given their free memory. */
	bool is_deferred;
	bool has_no_prospect;
	int failure_count;
	uint64_t next_try_ms;
	uint64_t next_probe_ms;
	uint64_t next_request_ms;
	uint64_t next_warning_ms;
	uint64_t hope_until_ms;
	uint64_t least_lacking_bytes;
	uint64_t seen_copied_bytes;
};

/*
 * Whether a try is worth making, and it is this job's turn, on that card and on
 * all whose stock is yet to be got.
 */
bool waiting_may_take_room(struct waiting *waiting, struct device *device);

/*
 * What of its sleeping bytes the job cannot have on that card. It is 0 until
 * the neighbours have been asked, and have no more to give.
 */
uint64_t waiting_lacking_bytes(const struct waiting *waiting,
			       struct device *device);

/* Whether some card lacks room so, and a spill could make up for it on each. */
bool waiting_may_spill(const struct waiting *waiting);

/* Tells the neighbours that the job has all its stock, and is moving back. */
void waiting_note_stock(void);

/*
 * Asks for the room that a try has lacked, and waits until another is due.
 * After the deadline it gives false, and fills in the report's obstacle.
 */
bool waiting_for_room(struct waiting *waiting, struct device *device,
		      struct wake_report *report);

/* Returns how long it has waited, less what the pages then took to move. */
uint64_t waiting_end(struct waiting *waiting, uint64_t move_ms);
