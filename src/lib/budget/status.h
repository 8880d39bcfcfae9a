/* status.h: what a member tells the others of its sleep and its priority. */
#pragma once

#include <stdint.h>

#define STATUS_NEVER UINT32_MAX

/* A running member writes its status again well within this. */
#define STATUS_STALE_MS 3000

enum need_stage {
	NEED_NONE,
	NEED_ASKING,   /* The others are giving their free memory. */
	NEED_PRESSING, /* That was too little, so they may sleep for it. */
	NEED_DEFERRED, /* Room on this card would not help for now. */
};

/* What is free on the card, and left of the group's limit. */
struct free_room {
	uint64_t card_bytes;
	uint64_t group_bytes; /* UINT64_MAX with no group. */
};

/* A request that has failed, or a wake that waits. */
struct need {
	uint64_t bytes;
	struct free_room room; /* As last measured. The rest is lacking. */
	uint64_t since_ms;
	uint32_t measured_ms; /* Only its low bits. */
	uint16_t stage;       /* enum need_stage */
	uint16_t is_wake;
};

struct offer {
	uint64_t bytes; /* What a sleep would take off the card. */
	uint64_t active_ms;
	/* How long until it would sleep, if it makes no call or if it does. */
	uint32_t idle_in_ms;
	uint32_t preempt_in_ms;
	/* The newest request that it had seen when it made this offer, */
	uint64_t seen_request;
	/* and the newest that it had seen well before its latest call. */
	uint64_t busy_request;
};

/* Times are those of the monotonic clock. An empty status is all zeros. */
struct status {
	uint64_t id; /* It settles ties. */
	uint64_t group;
	uint32_t write_count;
	uint16_t priority; /* enum priority */
	uint16_t makes_offers;
	uint64_t held_bytes;   /* With the context. */
	uint64_t copied_bytes; /* By all its sleeps. It shows their progress. */
	struct offer offer;
	struct need need;
	uint64_t check;
};
