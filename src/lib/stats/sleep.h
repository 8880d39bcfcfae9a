/* sleep.h: the figures of sleep and wake. docs/log.md defines each. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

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

/* Of the whole process. A card's bytes are in its budget. */
struct sleep_totals {
	_Atomic uint64_t sleep_count;
	_Atomic uint64_t wake_count;
	_Atomic uint64_t asleep_since_ms;  /* 0 while it is awake. */
	_Atomic uint64_t waiting_since_ms; /* 0 unless a wake waits for room. */
	/* These two leave out the present sleep and wait. */
	_Atomic uint64_t slept_ms;
	_Atomic uint64_t waited_ms;
	/* How long the latest moves took. */
	_Atomic uint64_t last_sleep_ms;
	_Atomic uint64_t last_wake_ms;
};

extern struct sleep_totals sleep_totals;
