/* device.h: what the process keeps for each device that it has used. */
#pragma once

#include "base/advice_shortage.h"
#include "base/object_pool.h"
#include "base/units.h"
#include "pool/sleep.h"
#include "stats/frameworks.h"

enum refusal_record {
	RECORD_AT_ONCE,
	RECORD_RECOVERED,
	RECORD_UNRECOVERED,
	RECORD_FRAMEWORKS_ERROR,
	RECORD_KIND_COUNT,
};

/* A run of refusals with one cause, which the log records once. */
struct refusal_burst {
	struct mutex lock; /* Guards the rest, but for the atomic. */
	atomic_bool awaits_recovery;
	bool is_unlogged;
	bool has_logged_error;
	enum refusal_cause error_cause; /* Of a framework's latest error. */
	uint64_t began_ms;
	uint64_t latest_ms;
	/* The neighbours last found, while the others held that much. */
	struct advice_neighbours neighbours;
	uint64_t neighbours_other_bytes;
	uint64_t neighbours_found_ms;
	struct refusal latest;
	/* No burst that begins before then gets such a record. */
	uint64_t quiet_until_ms[RECORD_KIND_COUNT][FRAMEWORK_COUNT + 1]
			       [CAUSE_PRIORITY + 1];
};

/* For sleep/unspill.c, under the background lock. */
struct unspill_timer {
	uint64_t room_bytes; /* The least that there has been since then. */
	uint64_t since_ms;
	uint64_t spill_count;
};

/* What the policy of sleep keeps for a card, under the background lock. */
struct sleep_watch {
	uint64_t staying_bytes; /* What a sleep could not move. */
	uint64_t next_look_us;
	/* Neighbours' requests, as they get older. See struct offer. */
	uint64_t seen_request;
	uint64_t aging_request;
	uint64_t aging_until_ms;
	uint64_t aged_request;
	uint64_t busy_request;
	/* The need that the job last slept for. */
	uint64_t served_id;
	struct need served_need;
	uint64_t served_ms;
	uint64_t growth_bytes;
	/* What others hold, and the least since the job's last call. */
	bool has_other_bytes;
	uint64_t other_bytes;
	uint64_t least_other_bytes;
	/* The first request of a wake that waits. It is that thread's. */
	uint64_t wake_request;
};

/* Devices last as long as the process. Plain fields are constant. */
struct device {
	struct device *_Atomic next; /* By ordinal. */
	int ordinal;
	struct pool *pool;
	char uuid[DRIVER_UUID_BYTES];
	struct state_counters *counters; /* In the state file, or NULL. */
	struct budget budget;
	/* These two are the background thread's, once the device is listed. */
	uint64_t limit_bytes; /* What the cap is, or is to fall to. */
	bool has_ended_floor; /* By `vrampool release`. */
	_Atomic uint64_t floor_bytes;
	bool is_integrated; /* It is asked only if live pages may move. */
	bool pools_plain;   /* Whether the pool serves cuMemAlloc, */
	bool pools_ordered; /* and the default pool's stream-ordered calls. */
	_Atomic enum arena_kind plain_arena;
	atomic_bool can_map; /* Whether `auto` would let cudaMalloc use vmm. */
	CUstream _Atomic unused_stream; /* For routes/pytorch.c, or NULL. */
	struct mempool *_Atomic current_mempool; /* NULL until it is asked. */
	_Atomic uint64_t reported_free_bytes;    /* By the last memory query. */
	/* For unpooled.c. The pool's lock guards the first. */
	struct object_pool unpooled_records;
	atomic_size_t unclaimed_record_count;
	/* The requests and tensors last counted, and when that sum changed. */
	_Atomic uint64_t seen_traffic;
	_Atomic uint64_t active_ms;
	struct pool_stock stock; /* A wake's, under the background lock. */
	struct unspill_timer unspill;
	struct sleep_watch watch;
	struct refusal_burst burst;
	struct framework_records frameworks;
	/* The log leaves out a card that the job has only asked about. */
	atomic_bool is_used;
};

struct device *device_find(int ordinal);
struct device *device_first(void);

#define DEVICE_FOR_EACH(name)                                                  \
	for (struct device * (name) = device_first(); (name);                  \
	     (name) = (name)->next)

/* Whether an address lies in some pool's memory, live or not. */
bool device_owns(uint64_t address);

/* The live block around an address. Errors are those of pool_find(). */
CUresult device_find_block(uint64_t address, struct device **device,
			   struct pool_block *block);

/* Adds a device to the list. One caller at a time. */
void device_publish(struct device *device);
