#include "recapture.h"

#include <string.h>

#define ELIGIBLE_FOR_UPDATE 0 /* Older headers lack it. */

static struct node *
next_node(const struct recapture *again)
{
	return again->matched < again->graph->count
		       ? again->graph->nodes[again->matched]
		       : NULL;
}

static CUgraphNodeType
type_of(const struct step *step)
{
	if (step->kind != STEP_WORK)
		return step->kind == STEP_ALLOC ? CU_GRAPH_NODE_TYPE_MEM_ALLOC
						: CU_GRAPH_NODE_TYPE_MEM_FREE;
	if (step->work.kind == WORK_TRANSFER)
		return step->work.transfer.is_fill ? CU_GRAPH_NODE_TYPE_MEMSET
						   : CU_GRAPH_NODE_TYPE_MEMCPY;
	return step->work.kind == WORK_KERNEL ? CU_GRAPH_NODE_TYPE_KERNEL
					      : CU_GRAPH_NODE_TYPE_HOST;
}

static bool
depends_on_just(const struct node *node, const struct frontier *frontier)
{
	size_t found = 0;
	for (size_t i = 0; i < node->dependency_count; i++) {
		for (size_t j = 0; j < frontier->count; j++)
			found += node->dependencies[i]->handle ==
				 frontier->nodes[j];
	}
	return found == node->dependency_count && found == frontier->count;
}

static bool
is_same_launch(const struct launch *a, const struct launch *b)
{
	return strcmp(a->name, b->name) == 0 && a->count == b->count &&
	       memcmp(a->words, b->words, a->count * sizeof(a->words[0])) == 0;
}

static bool
is_same_transfer(const struct transfer *a, const struct transfer *b)
{
	return a->to.address == b->to.address && a->to.pitch == b->to.pitch &&
	       a->from.address == b->from.address &&
	       a->from.pitch == b->from.pitch && a->width == b->width &&
	       a->height == b->height && a->pattern == b->pattern;
}

static bool
is_same_work(const struct work *a, const struct work *b)
{
	if (a->kind == WORK_KERNEL)
		return is_same_launch(a->launch, b->launch);
	if (a->kind == WORK_TRANSFER)
		return is_same_transfer(&a->transfer, &b->transfer);
	return a->function == b->function && a->argument == b->argument;
}

/* As in a host function, the callback may make no driver call. */
static bool
allows_change(const struct recapture *again, const struct node *node)
{
	if (!again->callback)
		return true;
	CUgraphNodeParams parameters = {.type = type_of(&node->step)};
	caller.in_host_function = true;
	CUresult result =
		again->callback(again->argument, node->handle, &parameters,
				&parameters, ELIGIBLE_FOR_UPDATE);
	caller.in_host_function = false;
	return result == CUDA_SUCCESS;
}

CUgraphNode
recapture_step(struct recapture *again, const struct step *step,
	       const struct frontier *dependencies)
{
	struct node *node = next_node(again);
	if (!node || type_of(&node->step) != type_of(step) ||
	    node->step.memory != step->memory ||
	    !depends_on_just(node, dependencies))
		return NULL;
	if (step->kind == STEP_WORK &&
	    !is_same_work(&node->step.work, &step->work) &&
	    !allows_change(again, node))
		return NULL;
	graph_replace_step(node, step);
	again->matched++;
	return node->handle;
}

struct graph_memory *
recapture_memory(const struct recapture *again, int device, uint64_t size)
{
	const struct node *node = next_node(again);
	if (!node || node->step.kind != STEP_ALLOC)
		return NULL;
	struct graph_memory *memory = node->step.memory;
	return memory->size == size && memory->region->memory->device == device
		       ? memory
		       : NULL;
}
