/*
 * stream.h: streams and their queues. Queued work runs on whichever thread
 * queries it or waits for it, and no sooner, unless it is given to the
 * background thread.
 */
#pragma once

#include "context.h"
#include "kernel.h"
#include "transfer.h"

/* Reached once `stream` has completed `count` pieces of work. */
struct point {
	struct stream *stream; /* A stored point holds a reference. */
	uint64_t count;
};

/* A set of points. All zeros is an empty one, which is always reached. */
struct fence {
	struct point *points;
	size_t count;
};

enum work_kind {
	WORK_KERNEL,
	WORK_TRANSFER,
	WORK_HOST_FUNCTION,
	WORK_BOOKKEEPING, /* The driver's own. It runs even after a fault. */
	WORK_WAIT,
};

struct work {
	struct work *next;
	enum work_kind kind;
	/* The host or another process may watch for it, and query nothing. */
	bool is_signal;
	uint64_t queued_id; /* Tells which mappings are younger than it. */
	union {
		struct launch *launch; /* A stored work holds a reference. */
		struct transfer transfer;
		struct point awaited;
		struct {
			void (*function)(void *argument);
			void *argument;
			/* Optional. The stream stops here while it is false. */
			bool (*is_ready)(void *argument);
		};
	};
};

/* The graph nodes that the next captured work depends on. */
struct frontier {
	CUgraphNode *nodes;
	size_t count;
};

/* A destroyed stream lives on while it has work, or a point refers to it. */
struct stream {
	CUstream handle;
	uint64_t id;
	struct context *context; /* Never a green one. */
	struct context *scope;   /* Its green context, or else the same. */
	bool is_from_green_call; /* cuGreenCtxStreamCreate made it. */
	struct possession possession;
	unsigned references;
	unsigned flags;
	int priority;
	uint64_t thread; /* Whose per-thread stream it is, or 0. */
	struct link thread_link;

	enum simgpu_pace pace;
	struct work *first;
	struct work *last;
	uint64_t queued;
	uint64_t completed;
	uint64_t due; /* The background thread runs this much of it. */
	bool in_host_function;
	struct link busy_link;
	uint64_t legacy_awaited; /* How much legacy work it already follows. */
	uint64_t awaited_by_legacy; /* And the reverse. */
	uint64_t gate_awaited[2]; /* Likewise, of its context and its scope. */

	struct capture *capture;
	struct link capture_link;
	struct frontier frontier;
};

enum run_mode {
	RUN_QUERYING,
	RUN_WAITING,
};

/* stream.c */

struct stream *stream_new(struct context *scope, unsigned flags);
void stream_set_priority(struct stream *stream, int priority);
void stream_release(struct stream *stream);
CUresult stream_find(CUstream handle, struct stream **found);

/* Also checks that a fault or a capture does not stop it from taking work. */
CUresult stream_find_usable(CUstream handle, struct stream **found);

/* A primary context includes the streams of its green contexts. */
bool stream_is_in(const struct stream *stream, const struct context *context);

bool stream_is_legacy(const struct stream *stream);
bool stream_is_blocking(const struct stream *stream);

/* Captures or queues a copy of `work`. It may run a long queue, too. */
void stream_submit(struct stream *stream, const struct work *work);

/* queue.c */

/* Queues a copy of `work`, and runs nothing. */
void queue_add(struct stream *stream, const struct work *work);
void queue_add_wait(struct stream *stream, struct point awaited);

/* Adds the waits that the legacy stream and gates imply for the next work. */
void queue_order(struct stream *stream);

/* Runs the work up to `count`, and what it awaits. True if it got there. */
bool queue_run(struct stream *stream, uint64_t count, enum run_mode mode);

/* Keeps a queue that nobody waits for from growing without bound. */
void queue_relieve(struct stream *stream);

/* These add the work that is queued now, if there is any. */
void fence_add_stream(struct fence *fence, struct stream *stream);
void fence_add_context(struct fence *fence, struct context *context);

void fence_add_point(struct fence *fence, struct point point);
void fence_copy(struct fence *to, const struct fence *from);
bool fence_run(const struct fence *fence, enum run_mode mode);
void fence_clear(struct fence *fence);

/* watch.c */

/* Tells the watcher of each stalled stream, before a call that may wait. */
void watch_call(void);

/* Tells it that a stream is in the way. True if its work is to run anyway. */
bool watch_stream(const struct stream *stream, enum run_mode mode);

/* background.c */

/* Has the background thread run what is queued now, on one stream or on all. */
void background_add(struct stream *stream);
void background_add_all(void);
