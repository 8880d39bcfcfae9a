/*
 * sleep_words.h: what a sleep or a wake did, and how the log and the commands
 * say it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

enum sleep_trigger {
	SLEEP_FOR_COMMAND,
	SLEEP_FOR_TIMEOUT,
	SLEEP_FOR_NEIGHBOUR,
	SLEEP_FOR_PRESSURE,
	SLEEP_FOR_PRIORITY, /* The job was busy. */
	SLEEP_TRIGGER_COUNT,
};

/* Why memory is still on the card after a sleep. */
enum stay_reason {
	STAY_SHARED,      /* Another process or device may hold it. */
	STAY_OWN_MAPPING, /* The job holds its handles. */
	STAY_ARRAY,
	STAY_MANAGED,
	STAY_GRAPH,
	STAY_NATIVE,  /* Of cuMemAlloc or the driver's pools. */
	STAY_UNMOVED, /* It was not needed, or the sleep was cut short. */
	STAY_REASON_COUNT,
};

enum sleep_state {
	STATE_AWAKE,
	STATE_ASLEEP,
	STATE_WAITING, /* It is asleep, and a call waits for room. */
	SLEEP_STATE_COUNT,
};

extern const char *const sleep_state_names[SLEEP_STATE_COUNT];
extern const char *const sleep_trigger_names[SLEEP_TRIGGER_COUNT];
extern const char *const stay_reason_names[STAY_REASON_COUNT];

/* One try at sleeping, over all the cards that it was for. */
struct sleep_report {
	enum sleep_trigger trigger;
	bool is_asleep;          /* The gate is closed after it. */
	bool is_busy;            /* The obstacle is the job's own work. */
	uint64_t released_bytes; /* Free memory, which was not copied. */
	uint64_t moved_bytes;
	uint64_t sleeping_bytes; /* With what had moved before. */
	uint64_t staying_bytes[STAY_REASON_COUNT];
	uint64_t duration_ms;
	/* Why it did not begin, or stopped short. Empty if it did neither. */
	char obstacle[192];
};

struct wake_report {
	uint64_t moved_bytes;
	uint64_t slept_ms;
	uint64_t waited_ms;   /* For room. */
	uint64_t duration_ms; /* Of the move. */
	char obstacle[192];   /* Empty if the job is awake. */
};

/* "on command", "for a neighbour" and so on. */
extern const char *const sleep_trigger_words[SLEEP_TRIGGER_COUNT];

/* Each can follow a size: "in CUDA arrays". */
extern const char *const stay_reason_words[STAY_REASON_COUNT];

/* What would let that memory sleep, as a sentence, or NULL. */
extern const char *const stay_reason_cures[STAY_REASON_COUNT];

uint64_t sleep_staying_bytes(const struct sleep_report *report);

/* These add one clause each, with no obstacle, full stop or newline. */
void sleep_words_add_moved(struct buffer *buffer,
			   const struct sleep_report *report);
void sleep_words_add_staying(struct buffer *buffer,
			     const struct sleep_report *report);
void sleep_words_add_woken(struct buffer *buffer,
			   const struct wake_report *report);
