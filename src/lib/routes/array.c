/* CUDA arrays. Each is charged for its elements, as its padding is unknown. */
#include "routes/passthrough.h"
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

static uint64_t
size_of(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned level_count)
{
	/* These get their memory from handles, which are charged themselves. */
	if (!shape || shape->Flags & (CUDA_ARRAY3D_SPARSE |
				      CUDA_ARRAY3D_DEFERRED_MAPPING))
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
	return call.result;
}

CUresult
route_array_destroy(CUarray array)
{
	struct unpooled_block *record =
		unpooled_take(UNPOOLED_ARRAY, (uintptr_t)array);
	CUresult result = driver.array_destroy(array);
	unpooled_finish_free(record, result, NULL);
	return result;
}

CUresult
route_mipmap_destroy(CUmipmappedArray array)
{
	struct unpooled_block *record =
		unpooled_take(UNPOOLED_ARRAY, (uintptr_t)array);
	CUresult result = driver.mipmap_destroy(array);
	unpooled_finish_free(record, result, NULL);
	return result;
}
