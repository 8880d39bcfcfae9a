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

/* Never freed, so any thread may keep a pointer and read the first fields. */
struct context {
	CUcontext handle;
	int device;
	bool primary;
	_Atomic uint64_t id; /* 0 while inactive; new at each activation. */

	struct link link;
	unsigned flags;
	size_t limits[CU_LIMIT_MAX]; /* They limit nothing here. */
	unsigned retains;
	CUresult fault; /* Sticks until the context is reset. */
	struct list possessions;
	struct arena small_blocks;
	struct stream *legacy_stream;
	struct list thread_streams;
	struct list busy_streams; /* Those with queued work. */
	uint64_t *peer_ids;
	size_t peer_count;
};

/* Every context that ever existed. */
extern struct list contexts;

/* May be NULL or inactive, except under the CONTEXT rule. Needs no lock. */
struct context *context_current(void);

/* Finds an active context; NULL names the current one. Needs no lock. */
CUresult context_find(CUcontext handle, struct context **found);

/* The same, but a context that has faulted gives its fault. */
CUresult context_find_usable(CUcontext handle, struct context **found);

void context_possess(struct context *context, struct possession *possession,
		     void (*destroy)(struct possession *possession));

bool context_has_peer(const struct context *context,
		      const struct context *peer);

/* Runs all the work that is queued in it now. */
void context_wait(struct context *context);
