/*
 * state_layout.h: the state file, which outlives a process that is killed.
 *
 * The process maps it and holds an exclusive flock() on it for as long as it
 * lives, so a reader that can take a shared lock has found a dead one. Numbers
 * are in the host's byte order. Fields are only ever added, in the padding.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define STATE_MAGIC "vrpstate"
#define STATE_VERSION 1
#define STATE_EXTENSION ".state"
#define STATE_DEVICE_LIMIT 64
#define STATE_SAMPLE_BYTES (48 * 1024)
#define STATE_LIMIT_TEXT_BYTES 128
#define STATE_REPLY_PART_BYTES 16

/* The folder's file on whose first word the background threads wait. */
#define STATE_BELL_NAME "bell"

/* A dead process's file is kept for at most this long. */
#define STATE_KEPT_SECONDS (7 * 24 * 3600)

/* `vrampool run` sets this variable, to recognise its job's files. */
#define STATE_RUN_VARIABLE "VRAMPOOL_RUN"

/*
 * These are written at every request, so they are newer than the sample. With
 * several busy streams, only the peaks are.
 */
struct state_counters {
	_Atomic uint64_t live_bytes;
	_Atomic uint64_t peak_live_bytes;
	_Atomic uint64_t held_bytes;
	_Atomic uint64_t peak_held_bytes;
	_Atomic uint64_t allocations;
	_Atomic uint64_t frees;
	_Atomic uint64_t pool_hits;
	_Atomic uint64_t refusals;
};

struct state_device {
	struct state_counters counters;
	int64_t device;
	uint64_t total_bytes;
	uint64_t cap_bytes;
	char uuid[48]; /* "GPU-...", or empty. */
	/* Held and free, in the pool or a cache. As old as the sample. */
	_Atomic uint64_t spare_bytes;
	/* It follows a sleep or a wake, during which no sample is written. */
	_Atomic uint64_t sleeping_bytes;
	char padding[8];
	/* What `vrampool release` and `sleep` would free, for advice. */
	_Atomic uint32_t releasable_mib;
	_Atomic uint32_t sleepable_mib;
	/* The cap falls to this, if it is higher. 0 in an older release. */
	uint64_t limit_bytes;
	/* A reply is spread over all the places, whether in use or not. */
	char reply_part[STATE_REPLY_PART_BYTES];
};

/* base/control.h says how these are used. */
struct state_request {
	_Atomic uint64_t serial; /* 0 once it is taken or withdrawn. */
	_Atomic uint64_t end_unix_ms;
	uint32_t verb;
	uint32_t wait_ms;
	char limit[STATE_LIMIT_TEXT_BYTES];
};

struct state_file {
	char magic[8]; /* Written last, with no terminator. */
	uint32_t version;
	int32_t pid;
	int32_t rank; /* -1 for none. */
	_Atomic uint32_t device_count;
	uint64_t started_unix_ms;
	_Atomic uint64_t updated_unix_ms;
	/*
	 * The latest JSON `sample` record is samples[sample_count % 2], or
	 * empty. A copy of it is good if the count is the same before and
	 * after.
	 */
	_Atomic uint64_t sample_count;
	char host[256];
	char job[128];
	char program[128];
	char command[1024];
	char run[64];
	/* The process ended by itself, but its summary was not written. */
	_Atomic uint32_t has_exited;
	/* For a neighbour's advice: the settings that would free what is spare.
	 */
	char cure[164];
	uint64_t group;     /* A hash of its name, or 0. */
	uint64_t pid_scope; /* 0 in a release that takes no requests. */
	/* One command at a time has the turn, and renews it while it waits. */
	_Atomic uint64_t turn_end_unix_ms;
	struct state_request request;
	_Atomic uint64_t reply_serial;
	char padding[48];
	struct state_device devices[STATE_DEVICE_LIMIT];
	char samples[2][STATE_SAMPLE_BYTES];
};

_Static_assert(sizeof(struct state_file) == 2048 + 64 * 192 + 2 * 49152,
	       "the layout of a released version never changes");
