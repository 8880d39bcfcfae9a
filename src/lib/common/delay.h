/*
 * delay.h: how long the pool's or a framework's free memory is kept. Taking it
 * back is slow, so a job that soon needs it again makes the delay longer. The
 * owner locks.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It starts zeroed. */
struct delay {
	uint64_t learnt_ms;
	uint64_t changed_at_ms;
	uint64_t seen_quiet_ms;
	/* The latest release. */
	uint64_t unused_since_ms;
	uint64_t released_at_ms;
	uint64_t released;
	uint64_t level;
};

#define DELAY_NEVER UINT64_MAX

/* The time without a request before the pool's idle pass. */
uint64_t delay_pool_ms(const struct delay *delay);

/* The time without tensor traffic, where the mode gives memory back at all. */
uint64_t delay_idle_ms(const struct delay *delay);

/* The same while the card is nearly full, or a neighbour asks. */
uint64_t delay_short_ms(const struct delay *delay);

/* The time for which a page must be free to go back under light traffic. */
uint64_t delay_age_ms(const struct delay *delay);

/*
 * A level is any figure that rises as the job takes back what was released,
 * such as the bytes that a framework holds. `amount` has the same unit.
 */
void delay_note_release(struct delay *delay, uint64_t unused_ms,
			uint64_t amount, uint64_t level);

/* Whether a rise of the level would still count against the last release. */
bool delay_awaits_retaking(const struct delay *delay);

/* Call often, with the level and how long the job has been quiet. */
void delay_observe(struct delay *delay, uint64_t level, uint64_t quiet_ms);
