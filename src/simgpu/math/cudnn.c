/* cudnn.c: the stand-in for cuDNN, whose usual engine needs no workspace. */
#include <stdlib.h>
#include <string.h>

#include "operands.h"
#include "stand_in.h"

#define STATUS_NOT_SUPPORTED 3000
#define STATUS_NO_HOST_MEMORY 4003
#define STATUS_EXECUTION_FAILED 5000

/* Frameworks refuse a cuDNN that is older than the one they were built with. */
#define CUDNN_MAJOR 9
#define CUDNN_MINOR 99

#include "cudnn.inc"

enum attribute {
	HEURISTIC_RESULTS = 202,
	CONFIGURATION_ENGINE = 300,
	CONFIGURATION_WORKSPACE_BYTES = 303,
	CONFIGURATION_SHARED_BYTES = 304,
	PLAN_CONFIGURATION = 401,
	PLAN_WORKSPACE_BYTES = 402,
	GRAPH_ENGINE_COUNT = 802,
	PACK_DATA_POINTERS = 1001,
	ENGINE_INDEX = 1301,
};

struct handle {
	void *stream;
};

/* Of all attributes, only operands and the choice of engine are kept. */
struct descriptor {
	const void **operands;
	size_t count;
	int64_t engine;
};

/* What engine 1 needs. Without that there is only engine 0. */
static int64_t
second_workspace_bytes(void)
{
	const char *text = getenv("SIMGPU_CUDNN_WORKSPACE_MIB");
	return text ? strtoll(text, NULL, 10) * 1024 * 1024 : 0;
}

EXPORTED int
cudnnCreate(struct handle **handle)
{
	*handle = calloc(1, sizeof(**handle));
	return *handle ? 0 : STATUS_NO_HOST_MEMORY;
}

EXPORTED int
cudnnDestroy(struct handle *handle)
{
	free(handle);
	return 0;
}

EXPORTED int
cudnnSetStream(struct handle *handle, void *stream)
{
	handle->stream = stream;
	return 0;
}

EXPORTED int
cudnnGetStream(const struct handle *handle, void **stream)
{
	*stream = handle->stream;
	return 0;
}

EXPORTED size_t
cudnnGetVersion(void)
{
	return CUDNN_MAJOR * 10000 + CUDNN_MINOR * 100;
}

/* One library serves both major versions of CUDA. */
EXPORTED size_t
cudnnGetCudartVersion(void)
{
	return 12090;
}

EXPORTED void
cudnnGetLastErrorString(char *text, size_t capacity)
{
	if (capacity > 0)
		*text = '\0';
}

EXPORTED int
cudnnBackendCreateDescriptor(int type, struct descriptor **descriptor)
{
	(void)type;
	*descriptor = calloc(1, sizeof(**descriptor));
	return *descriptor ? 0 : STATUS_NO_HOST_MEMORY;
}

EXPORTED int
cudnnBackendDestroyDescriptor(struct descriptor *descriptor)
{
	if (descriptor)
		free(descriptor->operands);
	free(descriptor);
	return 0;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

EXPORTED int
cudnnBackendSetAttribute(struct descriptor *descriptor, int attribute, int type,
			 int64_t count, const void *values)
{
	if (attribute == PLAN_CONFIGURATION && count > 0)
		descriptor->engine =
			(*(struct descriptor *const *)values)->engine;
	if (attribute != PACK_DATA_POINTERS || count <= 0)
		return 0;
	size_t size = (size_t)count * sizeof(void *);
	const void **operands = malloc(size);
	if (!operands)
		return STATUS_NO_HOST_MEMORY;
	free(descriptor->operands);
	*descriptor = (struct descriptor){memcpy(operands, values, size),
					  .count = (size_t)count};
	return 0;
}

EXPORTED int
cudnnBackendExecute(const struct handle *handle, void *plan,
		    const struct descriptor *pack)
{
	return operands_touch(__func__, handle->stream, pack->operands,
			      pack->count)
		       ? 0
		       : STATUS_EXECUTION_FAILED;
}

EXPORTED int
cudnnBackendGetAttribute(const struct descriptor *descriptor, int attribute,
			 int type, int64_t capacity, int64_t *count,
			 void *values)
{
	struct descriptor **receivers = values;
	int64_t number = attribute == GRAPH_ENGINE_COUNT;
	size_t size = 0;
	int64_t found = 1;
	switch (attribute) {
	case HEURISTIC_RESULTS:
		found += second_workspace_bytes() > 0 && capacity != 1;
		for (int64_t i = 0; values && i < found && i < capacity; i++)
			receivers[i]->engine = i;
		break;
	case CONFIGURATION_ENGINE:
	case PLAN_CONFIGURATION:
		/* The caller made the descriptor that receives the answer. */
		if (values && capacity > 0)
			receivers[0]->engine = descriptor->engine;
		break;
	case CONFIGURATION_SHARED_BYTES:
		size = sizeof(int32_t);
		break;
	case CONFIGURATION_WORKSPACE_BYTES:
	case PLAN_WORKSPACE_BYTES:
		number = descriptor->engine * second_workspace_bytes();
		size = sizeof(int64_t);
		break;
	case ENGINE_INDEX:
		number = descriptor->engine;
		size = sizeof(int64_t);
		break;
	case GRAPH_ENGINE_COUNT:
		size = sizeof(int64_t);
		break;
	default:
		/* The rest are lists, of knobs and notes. */
		found = 0;
	}
	if (values && capacity > 0)
		memcpy(values, &number, size);
	if (count)
		*count = found;
	return 0;
}

EXPORTED int
cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
	void *handle, int mode, int operations, void *x, void *z, void *y,
	void *scale, void *activation, size_t *size)
{
	*size = 0;
	return 0;
}

EXPORTED int
cudnnGetBatchNormalizationBackwardExWorkspaceSize(
	void *handle, int mode, int operations, void *x, void *y, void *dy,
	void *dz, void *dx, void *scale, void *activation, size_t *size)
{
	*size = 0;
	return 0;
}

EXPORTED int
cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void *handle, int mode,
						     int operations,
						     void *activation, void *x,
						     size_t *size)
{
	*size = 0;
	return 0;
}

/* NOLINTEND(misc-unused-parameters) */
