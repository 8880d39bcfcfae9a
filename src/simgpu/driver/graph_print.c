/* graph_print.c: writes a graph's nodes and edges in the DOT language. */
#include "graph.h"

static const char *
label_of(const struct step *step)
{
	if (step->kind != STEP_WORK)
		return step->kind == STEP_ALLOC ? "MEM_ALLOC" : "MEM_FREE";
	if (step->work.kind == WORK_TRANSFER)
		return step->work.transfer.is_fill ? "MEMSET" : "MEMCPY";
	return step->work.kind == WORK_KERNEL ? "KERNEL" : "HOST";
}

/* The flags ask for details that these nodes do not have. */
CUresult
graph_print(CUgraph handle, const char *path, unsigned flags)
{
	(void)flags;
	struct graph *graph;
	TRY(graph_find(handle, &graph));
	if (!path)
		return CUDA_ERROR_INVALID_VALUE;
	FILE *out = fopen(path, "we");
	if (!out)
		return CUDA_ERROR_OPERATING_SYSTEM;

	fputs("digraph dot {\n", out);
	for (size_t i = 0; i < graph->count; i++) {
		const struct node *node = graph->nodes[i];
		fprintf(out, "node_%zu [label=\"%s\"];\n", i,
			label_of(&node->step));
		for (size_t j = 0; j < node->dependency_count; j++)
			fprintf(out, "node_%zu -> node_%zu;\n",
				node->dependencies[j]->index, i);
	}
	fputs("}\n", out);
	return fclose(out) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}
