/*
 * delay.h: how long a framework's free memory is kept. Taking it back is slow,
 * so a job that soon needs it again makes the delay longer. The owner locks.
 */
#pragma once

#include <stdint.h>

/* It starts zeroed. */
struct delay {
	uint64_t learnt_ms;
	uint64_t changed_at_ms;
	/* The latest release. */
	uint64_t unused_since_ms;
	uint64_t released_at_ms;
	uint64_t released_bytes;
	uint64_t left_bytes;
};

#define DELAY_NEVER UINT64_MAX

/* The time without tensor traffic, where the mode gives memory back at all. */
uint64_t delay_idle_ms(const struct delay *delay);

/* The same while the card is nearly full, or a neighbour asks. */
uint64_t delay_short_ms(const struct delay *delay);

/* The time for which a page must be free to go back under light traffic. */
uint64_t delay_age_ms(const struct delay *delay);

void delay_note_release(struct delay *delay, uint64_t unused_ms, uint64_t bytes,
			uint64_t left_bytes);

/* Call often, with what the framework holds and how long it has been quiet. */
void delay_observe(struct delay *delay, uint64_t held_bytes, uint64_t quiet_ms);
