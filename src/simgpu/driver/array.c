/* array.c: arrays, which take room but have no address. */
#include <stdlib.h>

#include "context.h"
#include "costs.h"
#include "handles.h"
#include "memory.h"

#define LARGEST_EXTENT (UINT64_C(1) << 17)
#define LARGEST_1D_EXTENT (UINT64_C(1) << 28)

struct array {
	void *handle;
	struct context *context;
	struct possession possession;
	uint64_t size;
};

static void
destroy(struct possession *possession)
{
	struct array *array = CONTAINER(possession, struct array, possession);
	cost_add(COST_FREE_PAGES, array->size);
	memory_credit(array->context->device, array->size);
	handle_close(array->handle);
	list_remove(&possession->link);
	live_objects.allocations--;
	free(array);
}

/* Returns the handle, or NULL if the card is full. */
static void *
create(enum handle_kind kind, uint64_t size)
{
	struct context *context = context_current();
	size = round_up(size, PAGE_BYTES);
	if (!memory_charge(context->device, size))
		return NULL;
	cost_add(COST_ALLOC_PAGES, size);
	struct array *array = must_calloc(1, sizeof(*array));
	array->context = context;
	array->size = size;
	array->handle = handle_open(kind, array, NULL);
	context_possess(context, &array->possession, destroy);
	live_objects.allocations++;
	return array->handle;
}

static CUresult
destroy_named(enum handle_kind kind, const void *handle)
{
	struct array *array = handle_object(kind, handle);
	if (!array)
		return CUDA_ERROR_INVALID_HANDLE;
	destroy(&array->possession);
	return CUDA_SUCCESS;
}

static uint64_t
channel_bytes(CUarray_format format)
{
	switch (format) {
	case CU_AD_FORMAT_UNSIGNED_INT8:
	case CU_AD_FORMAT_SIGNED_INT8:
		return 1;
	case CU_AD_FORMAT_UNSIGNED_INT16:
	case CU_AD_FORMAT_SIGNED_INT16:
	case CU_AD_FORMAT_HALF:
		return 2;
	case CU_AD_FORMAT_UNSIGNED_INT32:
	case CU_AD_FORMAT_SIGNED_INT32:
	case CU_AD_FORMAT_FLOAT:
		return 4;
	default:
		return 0;
	}
}

static CUresult
measure(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels, uint64_t *size)
{
	if (!shape || !shape->Width || !channel_bytes(shape->Format))
		return CUDA_ERROR_INVALID_VALUE;
	if (shape->NumChannels != 1 && shape->NumChannels != 2 &&
	    shape->NumChannels != 4)
		return CUDA_ERROR_INVALID_VALUE;
	if (shape->Width >
		    (shape->Height ? LARGEST_EXTENT : LARGEST_1D_EXTENT) ||
	    shape->Height > LARGEST_EXTENT || shape->Depth > LARGEST_EXTENT)
		return CUDA_ERROR_INVALID_VALUE;

	bool layered =
		shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
	uint64_t width = shape->Width;
	uint64_t height = shape->Height;
	uint64_t depth = shape->Depth;
	*size = 0;
	do {
		*size += larger(width, 1) * larger(height, 1) *
			 larger(depth, 1) * shape->NumChannels *
			 channel_bytes(shape->Format);
		width /= 2;
		height /= 2;
		depth /= layered ? 1 : 2;
	} while (levels-- > 1 && (width || height || (depth && !layered)));
	return CUDA_SUCCESS;
}

CUresult
array_create_3d(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
	uint64_t size;
	if (!array)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(measure(shape, 1, &size));
	*array = create(HANDLE_ARRAY, size);
	return *array ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult
array_create(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
	if (!shape)
		return CUDA_ERROR_INVALID_VALUE;
	CUDA_ARRAY3D_DESCRIPTOR flat = {
		.Width = shape->Width,
		.Height = shape->Height,
		.Format = shape->Format,
		.NumChannels = shape->NumChannels,
	};
	return array_create_3d(array, &flat);
}

CUresult
array_create_mipmapped(CUmipmappedArray *array,
		       const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
	uint64_t size;
	if (!array)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(measure(shape, levels, &size));
	*array = create(HANDLE_MIPMAP, size);
	return *array ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult
array_destroy(CUarray array)
{
	return destroy_named(HANDLE_ARRAY, array);
}

CUresult
array_destroy_mipmapped(CUmipmappedArray array)
{
	return destroy_named(HANDLE_MIPMAP, array);
}
