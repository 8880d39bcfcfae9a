/* cublaslt.c: the stand-in for cuBLASLt. */
#include "stand_in.h"

#define STATUS_NOT_SUPPORTED 15

#include "cublaslt.inc"

struct heuristic_result {
	uint64_t algorithm[8];
	size_t workspace_bytes;
	int status;
	float waves;
	int reserved[4];
};

EXPORTED size_t
cublasLtGetVersion(void)
{
	return CUDA_MAJOR * 10000 + 900;
}

/* There is one algorithm, which suits everything and needs no workspace. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
EXPORTED int
cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b,
			       void *c, void *d, void *preference, int capacity,
			       struct heuristic_result *results, int *count)
{
	*count = capacity > 0;
	if (capacity > 0)
		results[0] = (struct heuristic_result){.waves = 1};
	return 0;
}
/* NOLINTEND(misc-unused-parameters) */
