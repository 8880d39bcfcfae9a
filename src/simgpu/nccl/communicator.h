/*
 * communicator.h: one rank, and the host memory that it shares with the others.
 * As in NCCL, one thread at a time queues work on a communicator.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "../client/table.h"
#include "api.h"

#define MAX_RANKS 64
#define SLOT_BYTES ((size_t)1 << 20)

/* A stream waits for one of these bits. An abort adds the one it needs. */
enum flag {
	FLAG_EMPTY = 1,
	FLAG_FULL = 2,
};

/* Only the pages that are written take memory. */
struct shared {
	uint64_t token; /* Tells it from any other file behind a descriptor. */
	atomic_int count;
	atomic_ullong joined; /* A bit for each rank. */
	atomic_bool is_file_closed;
	atomic_bool has_aborted;
	/* By writer and reader: whether the writer's slot has yet to be read.
	 */
	_Atomic uint32_t flags[MAX_RANKS][MAX_RANKS];
	struct {
		uint8_t slot[SLOT_BYTES];    /* What the rank sends. */
		uint8_t reduced[SLOT_BYTES]; /* What it is about to receive. */
	} ranks[MAX_RANKS];
};

struct communicator {
	struct communicator
		*next;         /* Among those that wait for a group's end. */
	struct shared *shared; /* Registered with the driver. */
	int rank;
	int count;
	int own_file; /* The shared file, if this process made it, or -1. */
	CUcontext context;
	CUevent last; /* Follows the last work that was queued. */
	struct reduction *reductions; /* Graphs may refer to them. */
};
