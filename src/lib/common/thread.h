/* thread.h: what is kept for each thread, and starting one of ours. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define THREAD_CALLER_COUNT 16

/* For routes/pytorch.c: the allocation that this thread is in. */
struct pytorch_thread {
	struct pytorch_call *call; /* NULL outside our wrappers. */
	unsigned request_count;    /* The segments that it has asked for. */
	uint64_t segment;          /* The one that it got. */
	uint64_t segment_bytes;
};

/* For routes/python_lines.c. */
struct lines_thread {
	bool is_name_read;
	bool is_autograd;
	bool was_in_model; /* When it made its last tensor. */
	/* The points of its first and last tensors in the model. */
	uint64_t first_point;
	uint64_t last_point;
};

/* For routes/cudnn_probe.c: the caching allocator's search for a workspace. */
struct search_thread {
	bool has_asked; /* For the free memory. */
	bool is_in_try;
	uint64_t activity; /* The gate's, at that time. */
	uint64_t most_bytes;
};

struct thread_state {
	/* The job's return address, set by the outermost hook of a call. */
	const void *caller;
	/* The latest caller that was looked up, and its holder. */
	const void *known_caller;
	uint8_t holder;
	/* Tells a runtime export that its call came back through a hook. */
	bool was_served;
	/* The last one used. Its record is never freed. */
	struct device *device;
	struct pytorch_thread pytorch;
	/* For cudnn_probe.h: the size expected, and a block to be freed. */
	uint64_t probe_bytes;
	uint64_t probe_block;
	bool was_probe_refused;
	struct search_thread search;
	/* A job allocates from a few places, so the loader is rarely asked. */
	const void *callers[THREAD_CALLER_COUNT];
	uint8_t holders[THREAD_CALLER_COUNT];
	struct lines_thread lines;
};

extern _Thread_local struct thread_state this_thread
	__attribute__((tls_model("initial-exec")));

/* How many threads are inside cuMemAlloc, cuMemCreate or cuMemFree. */
extern atomic_uint thread_plain_call_count;

/* Starts a detached thread that gets no signal. Gives 0 or an errno value. */
int thread_spawn(void *(*run)(void *unused));
