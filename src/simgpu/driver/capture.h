/* capture.h: stream capture, and the calls that it forbids. */
#pragma once

#include "graph.h"
#include "recapture.h"

struct capture {
	struct link link;
	uint64_t id;
	uint64_t thread;
	CUstreamCaptureMode mode;
	bool invalidated;
	struct stream *origin;
	struct list streams; /* The origin, and those that joined it. */
	struct graph *graph;
	bool owns_graph;
	size_t first_node; /* The graph's earlier nodes were not captured. */
	struct recapture again; /* Its graph is NULL in other captures. */
	bool is_for_graphics;   /* The work goes to a graphics command list. */
};

/* Each check that fails also invalidates the captures that are in the way. */
CUresult capture_check_unsafe_call(void);
CUresult capture_check_context(const struct context *context);
CUresult capture_check_stream(const struct stream *stream);

/* Returns `error`, for the caller to pass on. The capture may be NULL. */
CUresult capture_invalidate(struct capture *capture, CUresult error);

/* NULL if it has ended. */
struct capture *capture_with_id(uint64_t id);

/* These need a capturing stream. */
void capture_add(struct stream *stream, const struct step *step);
CUresult capture_add_alloc(struct stream *stream, int device, uint64_t size,
			   const uint8_t *access, CUdeviceptr *address);
CUresult capture_add_free(struct stream *stream, uint64_t address);

/* Makes a stream wait for an event that was recorded in a capture. */
CUresult capture_join(struct stream *stream, uint64_t id,
		      const struct frontier *frontier);

/* Precedes the destruction of any stream. */
void capture_forget_stream(struct stream *stream);

void frontier_merge(struct frontier *to, const struct frontier *from);
void frontier_clear(struct frontier *frontier);
