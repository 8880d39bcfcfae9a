/* device.h: what the process keeps for each device that it has used. */
#pragma once

#include <pthread.h>

#include "frameworks/sampler.h"
#include "pool/pool.h"
#include "stats/snapshot.h"

/* A run of refusals with one cause, which the log tells of once. */
struct refusal_burst {
	pthread_mutex_t lock; /* Guards the rest, but for the atomic. */
	atomic_bool awaits_recovery;
	bool is_unlogged;
	bool has_logged_error;
	enum refusal_cause error_cause; /* Of a framework's latest error. */
	uint64_t began_ms;
	uint64_t latest_ms;
	struct refusal latest;
};

/* When the pool may next give back because the card is nearly full. */
struct pressure {
	uint64_t other_bytes; /* What others held when this pressure began. */
	uint64_t pause_ms;
	uint64_t resume_ms;
};

/* Devices last as long as the process. Plain fields are constant. */
struct device {
	struct device *_Atomic next; /* By ordinal. */
	int ordinal;
	char uuid[DRIVER_UUID_BYTES];
	struct state_counters *counters; /* In the state file, or NULL. */
	struct budget budget;
	struct pool *pool;
	uint64_t floor_bytes;
	bool pools_plain;   /* Whether the pool serves cuMemAlloc, */
	bool pools_ordered; /* and the default pool's stream-ordered calls. */
	enum arena_kind plain_arena;
	struct mempool *_Atomic current_mempool; /* NULL until it is asked. */
	struct refusal_burst burst;
	struct framework_records frameworks;
	atomic_uint framework_users; /* A bit for each that has had memory. */
	/* The log leaves out a card that the job has only asked about. */
	atomic_bool is_used;

	/* The background thread's own. */
	uint64_t seen_activity;
	uint64_t quiet_since_ms;
	struct pressure pressure;
};

/* Sets the device up on first use. */
CUresult device_get(int ordinal, struct device **device);
CUresult device_of_thread(struct stream_ref *place, struct device **device);

/* For a runtime that bypasses the driver: a device that is only counted. */
CUresult device_get_without_driver(int ordinal, uint64_t total_bytes,
				   struct device **device);

struct device *device_find(int ordinal);
struct device *device_first(void);

/* The device whose pool holds an address, live or not; or NULL. */
struct device *device_owning(uint64_t address);

/* The device that this thread used last, or NULL. */
extern _Thread_local struct device *device_recent
	__attribute__((tls_model("initial-exec")));

/* Turns the card's figures into this process's. Either may be NULL. */
void device_adjust_memory_info(struct device *device, size_t *free_bytes,
			       size_t *total_bytes);

void device_snapshot(struct device *device, bool is_urgent,
		     struct device_snapshot *snapshot);
struct snapshot_source device_snapshots(bool is_urgent);

/* Warns once if a library has been loaded that mapped memory may not suit. */
void device_watch_libraries(void);
