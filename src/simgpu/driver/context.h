/* context.h: contexts, and the things that end with them. */
#pragma once

#include <stdatomic.h>

#include "arena.h"
#include "calls.h"

/* Embedded in an object that its context destroys. */
struct possession {
	struct link link;
	/* Unlinks and destroys the object, and no other possession. */
	void (*destroy)(struct possession *possession);
};

/* Room on the card that the driver holds for itself. All zeros is none. */
struct charge {
	struct possession possession;
	int device;
	uint64_t bytes;
};

/*
 * Never freed, so any thread may keep a pointer and read the first fields.
 *
 * A green context is its device's primary context with fewer multiprocessors.
 * It has streams of its own, and all else that is made in it is the primary's.
 */
struct context {
	CUcontext handle;
	_Atomic int device;
	bool primary;
	struct context *owner; /* Itself, or a green context's primary. */
	struct CUgreenCtx_st *green_handle; /* NULL unless it is green. */
	_Atomic uint64_t id; /* 0 while inactive; new at each activation. */

	struct link link;
	unsigned flags;
	size_t limits[CU_LIMIT_MAX]; /* They limit nothing here. */
	struct charge limit_charges[CU_LIMIT_MAX];
	unsigned retains;
	unsigned attachments;
	unsigned multiprocessors;     /* Of a green context. */
	struct possession possession; /* A green context's, in its primary. */
	bool is_for_graphics;
	CUresult fault; /* Sticks until the context is reset. */
	struct list possessions;
	struct arena small_blocks;
	struct stream *legacy_stream;
	struct list thread_streams;
	struct list busy_streams; /* With queued work; the green ones too. */
	struct stream *gate;      /* Its work precedes all later work here. */
	uint64_t *peer_ids;
	size_t peer_count;
};

/* Every context that ever existed. */
extern struct list contexts;

/* An inactive context. With an owner, it is a green one. */
struct context *context_new(int device, struct context *owner);

/*
 * These give the owner, and so the primary in place of a green context. The
 * first may give NULL or an inactive one, except under the CONTEXT rule. The
 * second finds an active one; NULL names the current. Neither needs the lock.
 */
struct context *context_current(void);
CUresult context_find(CUcontext handle, struct context **found);

/* As context_find(), but a green context is given as itself. */
CUresult context_find_scope(CUcontext handle, struct context **found);

/* As context_find(), but a context that has faulted gives its fault. */
CUresult context_find_usable(CUcontext handle, struct context **found);

void context_possess(struct context *context, struct possession *possession,
		     void (*destroy)(struct possession *possession));

bool context_has_peer(const struct context *context,
		      const struct context *peer);

/* Runs all the work that is queued now in it, and in its green contexts. */
void context_wait(struct context *context);

/* charge.c */

/* Changes its size, unless the card is full. It ends with its context. */
CUresult charge_set(struct charge *charge, struct context *context,
		    uint64_t bytes);
void charge_clear(struct charge *charge);
