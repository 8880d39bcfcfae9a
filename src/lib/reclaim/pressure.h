/* pressure.h: when to give back because the card is nearly full. */
#pragma once

#include "device/device.h"

/* One device's timer. It starts zeroed. */
struct pressure {
	uint64_t other_bytes; /* What others held when this pressure began. */
	uint64_t pause_ms;
	uint64_t resume_ms;
	/* The job's peak is read in periods, and this was the last one's. */
	uint64_t period_end_ms;
	uint64_t peak_bytes;
};

enum pressure_source {
	PRESSURE_NONE,
	PRESSURE_OWN,    /* Or it has lasted since the last call. */
	PRESSURE_OTHERS, /* They have just grown. */
};

/* Whether the card has less free than POOL_PRESSURE asks for. */
bool pressure_is_present(struct device *device);

/* `is_quiet` says that the job has not used the pool since the last call. */
enum pressure_source pressure_check(struct pressure *pressure,
				    struct device *device, bool is_quiet);
