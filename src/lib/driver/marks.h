/*
 * marks.h: a queue of fences on one stream or context, each of which stands for
 * an epoch of its owner's. The rules of fence.h apply, and the owner locks.
 */
#pragma once

#include "driver/context.h"
#include "driver/fence.h"

#define MARK_LIMIT 8

/* Starts as {context}. */
struct marks {
	CUcontext context;
	unsigned count;
	/* The oldest first. Events beyond the count wait to be used again. */
	CUevent events[MARK_LIMIT];
	uint64_t epochs[MARK_LIMIT];
};

/* Adds a fence. If `moves_newest` or the queue is full, it moves the newest. */
CUresult marks_set(struct marks *marks, CUstream stream, uint64_t epoch,
		   bool moves_newest);

static inline struct fence
marks_fence(const struct marks *marks, unsigned index)
{
	return (struct fence){marks->context, marks->events[index]};
}

/* The epoch of the newest fence that has passed, or 0. It never blocks. */
uint64_t marks_passed_epoch(const struct marks *marks);

/* Makes a stream's later work wait for the first fence that covers `epoch`. */
CUresult marks_order(const struct marks *marks, uint64_t epoch,
		     const struct stream_ref *stream);

/* Drops the fences of that epoch and of lower ones. */
void marks_drop_to(struct marks *marks, uint64_t epoch);

/* Only while the context lives; its death takes the events with it. */
void marks_destroy(struct marks *marks);
