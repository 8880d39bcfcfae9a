/*
 * graph.h: graphs and the memory of their allocation nodes. Nodes run in the
 * order in which they were added, which satisfies all their dependencies.
 */
#pragma once

#include "space.h"
#include "stream.h"

/* An allocation node's block. Its address is the same at every launch. */
struct graph_memory {
	struct region *region;
	uint64_t size;
	unsigned references;
	struct block *block; /* From its allocation to its free. */
};

enum step_kind {
	STEP_WORK,
	STEP_ALLOC,
	STEP_FREE,
};

/* What a node does. A stored step holds a reference to its memory. */
struct step {
	enum step_kind kind;
	struct work work;
	struct graph_memory *memory;
};

struct node {
	CUgraphNode handle;
	struct graph *graph;
	struct step step;
	bool has_successor;
	size_t index; /* In its graph. */
	size_t dependency_count;
	struct node *dependencies[];
};

struct graph {
	CUgraph handle;
	struct node **nodes;
	size_t count;
	size_t capacity;
	bool capturing;
};

/* graph.c */

struct graph *graph_new(void);
CUresult graph_find(CUgraph handle, struct graph **found);
void graph_delete(struct graph *graph);
CUresult graph_check_nodes(const struct graph *graph, const CUgraphNode *nodes,
			   size_t count);
CUgraphNode graph_add(struct graph *graph, const struct step *step,
		      const CUgraphNode *dependencies, size_t count);
void graph_replace_step(struct node *node, const struct step *step);

/* Describes the free of an address, which must be a graph's allocation. */
CUresult graph_free_step(const struct graph *graph, uint64_t address,
			 struct step *step);

/* graph_memory.c */

/* Reserves addresses only, and counts no reference yet. NULL on failure. */
struct graph_memory *graph_memory_new(int device, uint64_t size);
void graph_memory_release(struct graph_memory *memory);

/* Takes from the cards what running these steps needs at its peak. */
CUresult graph_memory_provide(const struct step *steps, size_t count);

/* Both act in a stream's order. A free without a stream acts at once. */
void graph_memory_alloc(struct graph_memory *memory, struct stream *stream);
void graph_memory_free(struct graph_memory *memory, struct stream *stream);
