/* CUDA arrays. Each is charged for its elements, as its padding is unknown. */
#include "routes/bindings.h"
#include "routes/handles.h"
#include "routes/passthrough.h"
#include "routes/room.h"
#include "routes/routes.h"

static uint64_t
channel_bytes(CUarray_format format)
{
	switch (format) {
	case CU_AD_FORMAT_UNSIGNED_INT32:
	case CU_AD_FORMAT_SIGNED_INT32:
	case CU_AD_FORMAT_FLOAT:
		return 4;
	case CU_AD_FORMAT_UNSIGNED_INT16:
	case CU_AD_FORMAT_SIGNED_INT16:
	case CU_AD_FORMAT_HALF:
	case CU_AD_FORMAT_UNORM_INT16X1:
	case CU_AD_FORMAT_UNORM_INT16X2:
	case CU_AD_FORMAT_UNORM_INT16X4:
	case CU_AD_FORMAT_SNORM_INT16X1:
	case CU_AD_FORMAT_SNORM_INT16X2:
	case CU_AD_FORMAT_SNORM_INT16X4:
		return 2;
	default:
		return 1;
	}
}

static uint64_t
times(uint64_t a, uint64_t b)
{
	uint64_t product;
	return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* These get their memory from handles, which are charged themselves. */
static bool
is_mapped_later(const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
	return shape && shape->Flags & (CUDA_ARRAY3D_SPARSE |
					CUDA_ARRAY3D_DEFERRED_MAPPING);
}

static struct target_name
name_of(const void *array)
{
	return (struct target_name){TARGET_ARRAY, (uintptr_t)array};
}

static void
open_bindings(const void *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
	struct stream_ref current;
	if (is_mapped_later(shape) &&
	    stream_ref_of_thread(&current) == CUDA_SUCCESS)
		bindings_open(name_of(array), current.context,
			      !(shape->Flags & CUDA_ARRAY3D_SPARSE));
}

static uint64_t
size_of(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned level_count)
{
	if (!shape || is_mapped_later(shape))
		return 0;

	bool has_layers =
		shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
	uint64_t total_bytes = 0;
	for (unsigned level = 0; level < 32; level++) {
		uint64_t bytes = times(max_u64(shape->Width >> level, 1),
				       channel_bytes(shape->Format) *
					       shape->NumChannels);
		bytes = times(bytes, max_u64(shape->Height >> level, 1));
		bytes = times(
			bytes,
			max_u64(shape->Depth >> (has_layers ? 0 : level), 1));
		total_bytes += min_u64(bytes, UINT64_MAX - total_bytes);
		if (level + 1 >= level_count)
			break;
	}
	return total_bytes;
}

CUresult
route_array_create(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
	struct passthrough call = {.route = ROUTE_ARRAY};
	if (array && shape)
		call.size_bytes = size_of(
			&(CUDA_ARRAY3D_DESCRIPTOR){shape->Width, shape->Height,
						   .Format = shape->Format,
						   .NumChannels =
							   shape->NumChannels},
			1);
	while (passthrough_next(&call)) {
		call.result = driver.array_create(array, shape);
		if (call.result == CUDA_SUCCESS && array)
			call.key = (uintptr_t)*array;
	}
	return call.result;
}

CUresult
route_array_create_3d(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
	struct passthrough call = {ROUTE_ARRAY,
				   .size_bytes = array ? size_of(shape, 1) : 0};
	while (passthrough_next(&call)) {
		call.result = driver.array_create_3d(array, shape);
		if (call.result == CUDA_SUCCESS && array)
			call.key = (uintptr_t)*array;
	}
	if (call.result == CUDA_SUCCESS && array)
		open_bindings(*array, shape);
	return call.result;
}

CUresult
route_mipmap_create(CUmipmappedArray *array,
		    const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned level_count)
{
	struct passthrough call = {
		ROUTE_ARRAY,
		.size_bytes = array ? size_of(shape, level_count) : 0};
	while (passthrough_next(&call)) {
		call.result = driver.mipmap_create(array, shape, level_count);
		if (call.result == CUDA_SUCCESS && array)
			call.key = (uintptr_t)*array;
	}
	if (call.result == CUDA_SUCCESS && array)
		open_bindings(*array, shape);
	return call.result;
}

/* What is known of an array, out of its tables while the driver destroys it. */
struct records {
	struct unpooled_block *block;
	struct target *target;
};

static struct records
take_records(const void *array)
{
	return (struct records){unpooled_take(UNPOOLED_ARRAY, (uintptr_t)array),
				bindings_take(name_of(array))};
}

static CUresult
finish_destroy(const struct records *records, CUresult result)
{
	unpooled_finish_free(records->block, result, NULL);
	bindings_finish(records->target, result == CUDA_SUCCESS);
	return result;
}

CUresult
route_array_destroy(CUarray array)
{
	struct records records = take_records(array);
	return finish_destroy(&records, driver.array_destroy(array));
}

CUresult
route_mipmap_destroy(CUmipmappedArray array)
{
	struct records records = take_records(array);
	return finish_destroy(&records, driver.mipmap_destroy(array));
}

static struct region
region_of(const CUarrayMapInfo *info)
{
	if (info->subresourceType == CU_ARRAY_SPARSE_SUBRESOURCE_TYPE_MIPTAIL) {
		const __typeof__(info->subresource.miptail) *tail =
			&info->subresource.miptail;
		return region_of_range((uint64_t)UINT32_MAX << 32 | tail->layer,
				       tail->offset, tail->size);
	}
	const __typeof__(info->subresource.sparseLevel) *level =
		&info->subresource.sparseLevel;
	return (struct region){(uint64_t)level->level << 32 | level->layer,
			       {level->offsetX, level->offsetY, level->offsetZ},
			       {(uint64_t)level->offsetX + level->extentWidth,
				(uint64_t)level->offsetY + level->extentHeight,
				(uint64_t)level->offsetZ + level->extentDepth}};
}

/* Each operation sets a region outright, so a list can be repeated. */
CUresult
route_array_map(CUarrayMapInfo *infos, unsigned count, CUstream handle)
{
	CUresult result = WITH_ROOM(ROOM_ANYWHERE,
				    driver.array_map(infos, count, handle));
	struct stream_ref stream;
	if (result != CUDA_SUCCESS ||
	    stream_ref_of_stream(handle, &stream) != CUDA_SUCCESS)
		return result;
	for (const CUarrayMapInfo *info = infos; info < infos + count; info++) {
		struct hold *memory =
			info->memOperationType == CU_MEM_OPERATION_TYPE_MAP
				? handle_hold(info->memHandle.memHandle)
				: NULL;
		bindings_set(name_of(info->resource.array), region_of(info),
			     memory, &stream);
		hold_drop(memory, NULL);
	}
	return CUDA_SUCCESS;
}
