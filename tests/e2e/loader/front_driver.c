/*
 * A libcuda.so.1 that is preloaded before the simulated one. It adds calls that
 * the simulator lacks, or that no driver has yet.
 */
#include "front_driver.h"

#include <dlfcn.h>
#include <string.h>

#include "intercept/words.h"

#define NEXT(symbol) ((__typeof__(symbol) *)dlsym(RTLD_NEXT, NAME(symbol)))
#define NAME(symbol) #symbol

/* cuda.h renames some symbols and lacks others, so labels name them. */
#define DEFINE(symbol, ...)                                                    \
	CUresult front_##symbol(__VA_ARGS__) __asm__(#symbol);                 \
	CUresult front_##symbol(__VA_ARGS__)

static CUresult
pass_on(const char *symbol, struct word_call call)
{
	call.function = dlsym(RTLD_NEXT, symbol);
	return call.function ? word_call_make(&call) : CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult
probe(const uintptr_t *words, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (words[i] != i)
			return CUDA_ERROR_INVALID_VALUE;
	size_t free_bytes;
	size_t total_bytes;
	NEXT(cuMemGetInfo)(&free_bytes, &total_bytes);
	return free_bytes > 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* clang-format off */
#define RETRIED(name, suffix, version, flavour, class, count) \
	DEFINE(name##suffix, WORDS_##count(WORD_PARAMETER)) { \
		struct word_call call = {NULL, {WORDS_##count(WORD_ARGUMENT)}}; \
		return word0 == FRONT_PROBE ? probe(call.words, count) : pass_on(#name #suffix, call); \
	}
#include "intercept/retried.def"

/* UCX's RTLD_NEXT finds these here, as it finds all in NVIDIA's driver. */
DEFINE(cuMemAlloc_v2, CUdeviceptr *block, size_t size_bytes) { return NEXT(cuMemAlloc)(block, size_bytes); }
DEFINE(cuMemFree_v2, CUdeviceptr block) { return NEXT(cuMemFree)(block); }

/* The simulator has no sparse arrays or endpoints, so these only succeed. */
DEFINE(cuMemMapArrayAsync, void) { return CUDA_SUCCESS; }
DEFINE(cuLogicalEndpointBindMem, void) { return CUDA_SUCCESS; }
DEFINE(cuLogicalEndpointBindAddr, void) { return CUDA_SUCCESS; }
DEFINE(cuLogicalEndpointUnbind, void) { return CUDA_SUCCESS; }
DEFINE(cuLogicalEndpointDestroy, void) { return CUDA_SUCCESS; }
DEFINE(cuMemAlloc_v9, void) { return CUDA_ERROR_NOT_SUPPORTED; }
/* clang-format on */

DEFINE(cuArray3DCreate_v2, CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
	CUDA_ARRAY3D_DESCRIPTOR tiny = {1, 1, 0, shape->Format, 1, 0};
	return NEXT(cuArray3DCreate)(array, &tiny);
}

DEFINE(cuGraphAddNode_v2, CUgraphNode *node, CUgraph graph,
       const CUgraphNode *dependencies, const void *edges, size_t count,
       CUgraphNodeParams *parameters)
{
	(void)edges;
	if (parameters->type == CU_GRAPH_NODE_TYPE_MEM_FREE)
		return NEXT(cuGraphAddMemFreeNode)(node, graph, dependencies,
						   count,
						   parameters->free.dptr);
	return NEXT(cuGraphAddMemAllocNode)(node, graph, dependencies, count,
					    (void *)&parameters->alloc);
}

DEFINE(front_begin_unseen, CUstream stream, int mode)
{
	return mode < 0 ? CUDA_ERROR_INVALID_VALUE
			: NEXT(cuStreamBeginCapture)(stream, mode);
}

DEFINE(cuStreamBeginNovelty, CUstream stream, int mode)
{
	return front_front_begin_unseen(stream, mode);
}

DEFINE(cuStreamEndNovelty, CUstream stream)
{
	CUgraph graph;
	return NEXT(cuStreamEndCapture)(stream, &graph);
}

DEFINE(cuGetProcAddress_v2, const char *name, void **function, int version,
       cuuint64_t flags, CUdriverProcAddressQueryResult *status)
{
	/* Each of these is another function, which nobody calls. */
	static char numbered[4096];
	static size_t count;
	if (!strcmp(name, "cuNumbered") && count < sizeof(numbered)) {
		*function = &numbered[count++];
		return CUDA_SUCCESS;
	}
	if (!strstr(name, "Novelty"))
		return NEXT(cuGetProcAddress_v2)(name, function, version, flags,
						 status);
	*function = strstr(name, "Begin") ? (void *)front_cuStreamBeginNovelty
					  : (void *)front_cuStreamEndNovelty;
	return CUDA_SUCCESS;
}

/*
 * UCX gives up unless it can patch each function that it finds. These are the
 * ones that vrampool leaves to the driver, with first instructions that it can
 * relocate. They answer CUDA_ERROR_NOT_SUPPORTED.
 */
__asm__(".pushsection .text\n"
	".irp symbol, cuMemAlloc, cuMemAllocPitch, cuMemFree, cuMemFreeHost\n"
	".globl \\symbol\n"
	".type \\symbol, %function\n"
	".p2align 5\n"
	"\\symbol:\n"
	".rept 5\n"
#if defined(__x86_64__)
	"mov $801, %eax\n"
#else
	"mov x0, #801\n"
#endif
	".endr\n"
	"ret\n"
	".endr\n"
	".popsection\n");
