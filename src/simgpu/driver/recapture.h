/* recapture.h: a capture that must retrace the nodes of an existing graph. */
#pragma once

#include "graph.h"

struct recapture {
	struct graph *graph;
	size_t matched; /* The nodes that have been captured again. */
	recapture_callback callback;
	void *argument;
};

/* Updates the next node and gives it, or NULL if the step does not match. */
CUgraphNode recapture_step(struct recapture *again, const struct step *step,
			   const struct frontier *dependencies);

/* The memory of the next node, or NULL if that allocates something else. */
struct graph_memory *recapture_memory(const struct recapture *again, int device,
				      uint64_t size);
