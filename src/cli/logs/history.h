/*
 * history.h: what logs and state files say about a set of processes.
 *
 * Records are folded in as they are read, so its size depends on the number of
 * processes and not on how long they ran.
 */
#pragma once

#include "base/hash.h"
#include "base/trend.h"
#include "cli/logs/record.h"
#include "cli/logs/timeline.h"

/* Of processes, and of devices summed over them. */
#define HISTORY_LIMIT 16384

/* In order of certainty: a later one replaces an earlier one. */
enum ending {
	ENDING_UNKNOWN, /* The log just stops. */
	ENDING_RUNNING,
	ENDING_KILLED,
	ENDING_EXITED,
};

/* The live bytes of one library or framework over time. */
struct series {
	char name[STATS_NAME_BYTES];
	bool is_framework;
	struct trend trend;
};

/* One process's use of one device. */
struct process_device {
	struct process *process;
	struct device_stats stats; /* The latest. */
	double at_seconds;         /* When those were taken. */
	bool has_details;          /* False if all they hold is byte counts. */
	struct python_lines *lines[2]; /* Owned, for the stats to point to. */
	struct timeline timeline;
	struct trend live;
	struct series *series; /* Owned. */
	size_t series_count;
};

struct process {
	struct hash_link link; /* First, so that a link is its process. */
	struct origin origin;
	char state_name[64]; /* Of its state file, or empty. */
	enum ending ending;
	uint64_t signal; /* That stopped it after its summary, or 0. */
	int64_t user;    /* Who owns its state file, or -1. */
	double elapsed_seconds;
	struct sleep_stats sleep; /* The latest. */
	double sleep_at_seconds;
	struct marks sleeps; /* These two have the bytes that moved. */
	struct marks wakes;
	unsigned source;                 /* The last file that spoke of it. */
	struct process_device **devices; /* Owned. */
	size_t device_count;
};

/* All zeroes is an empty one. */
struct history {
	struct process **processes; /* Owned. */
	size_t process_count;
	size_t device_count;
	struct hash by_identity;
	unsigned source; /* Readers count it up for each file. */
	bool is_full;    /* Something was dropped at HISTORY_LIMIT. */
};

extern const char *const ending_names[];

/* That of its ending, unless it still runs and is asleep or waiting. */
const char *history_state_name(const struct process *process);

/* The process of that host, pid and rank that started then; or NULL. */
struct process *history_find(struct history *history,
			     const struct origin *origin);

/* These two add what is missing. They return NULL at the limit. */
struct process *history_process(struct history *history,
				const struct origin *origin);
struct process_device *history_device(struct history *history,
				      struct process *process,
				      uint64_t ordinal);

void history_add_record(struct history *history, const struct record *record);

/* Takes the stats as the latest, unless newer ones are known. */
bool history_update(struct process_device *device, double at_seconds,
		    const struct device_stats *stats);

/* The same, for what a record says about sleep. */
void history_update_sleep(struct process *process, const struct record *record);

void history_destroy(struct history *history);
