/* cublaslt.c: the stand-in for cuBLASLt. */
#include <stdlib.h>
#include <string.h>

#include "operands.h"
#include "stand_in.h"

#define STATUS_NO_HOST_MEMORY 3
#define STATUS_EXECUTION_FAILED 13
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

/* XLA reads back what it has set, so descriptors keep their attributes. */
#define ATTRIBUTE_LIMIT 64
#define BIAS_POINTER 8

struct descriptor {
	uint64_t attributes[ATTRIBUTE_LIMIT];
};

static int
create(struct descriptor **answer, struct descriptor contents)
{
	*answer = malloc(sizeof(**answer));
	if (!*answer)
		return STATUS_NO_HOST_MEMORY;
	**answer = contents;
	return 0;
}

EXPORTED int
cublasLtMatmulDescCreate(struct descriptor **answer, unsigned compute_type,
			 unsigned scale_type)
{
	return create(answer, (struct descriptor){{compute_type, scale_type}});
}

EXPORTED int
cublasLtMatrixLayoutCreate(struct descriptor **answer, unsigned type,
			   uint64_t rows, uint64_t columns, uint64_t stride)
{
	return create(answer,
		      (struct descriptor){{type, 0, rows, columns, stride, 1}});
}

#define DESCRIPTOR_CALLS(kind)                                                 \
	EXPORTED int cublasLt##kind##Destroy(struct descriptor *descriptor)    \
	{                                                                      \
		free(descriptor);                                              \
		return 0;                                                      \
	}                                                                      \
	EXPORTED int cublasLt##kind##SetAttribute(                             \
		struct descriptor *descriptor, unsigned attribute,             \
		const void *value, size_t size)                                \
	{                                                                      \
		if (attribute >= ATTRIBUTE_LIMIT || size > sizeof(uint64_t))   \
			return STATUS_NOT_SUPPORTED;                           \
		memcpy(&descriptor->attributes[attribute], value, size);       \
		return 0;                                                      \
	}                                                                      \
	EXPORTED int cublasLt##kind##GetAttribute(                             \
		const struct descriptor *descriptor, unsigned attribute,       \
		void *value, size_t size, size_t *written)                     \
	{                                                                      \
		if (attribute >= ATTRIBUTE_LIMIT || size > sizeof(uint64_t))   \
			return STATUS_NOT_SUPPORTED;                           \
		memcpy(value, &descriptor->attributes[attribute], size);       \
		if (written)                                                   \
			*written = size;                                       \
		return 0;                                                      \
	}

DESCRIPTOR_CALLS(MatmulDesc)
DESCRIPTOR_CALLS(MatrixLayout)

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

/* There is one algorithm, which suits everything and needs no workspace. */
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

EXPORTED int
cublasLtMatmul(void *handle, const struct descriptor *operation, void *alpha,
	       void *a, void *a_layout, void *b, void *b_layout, void *beta,
	       void *c, void *c_layout, void *d, void *d_layout,
	       void *algorithm, void *workspace, size_t workspace_bytes,
	       void *stream)
{
	const void *operands[] = {a,
				  b,
				  c,
				  d,
				  (void *)operation->attributes[BIAS_POINTER],
				  workspace_bytes ? workspace : NULL};
	return operands_touch(__func__, stream, operands,
			      sizeof(operands) / sizeof(*operands))
		       ? 0
		       : STATUS_EXECUTION_FAILED;
}

/* NOLINTEND(misc-unused-parameters) */
