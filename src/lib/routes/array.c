/* An array is charged for its elements. The driver does not tell its padding.
 */
#include "routes/array.h"

#include "base/units.h"
#include "device/unpooled.h"

struct array_call {
	struct outside_call call;
	void *array;
	const void *shape;
	unsigned level_count;
};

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
	if (shape->Flags &
	    (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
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

static CUresult
create(struct array_call *call, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
	call->call.kind = UNPOOLED_ARRAY;
	call->call.route = ROUTE_ARRAY;
	call->call.size_bytes =
		call->array && shape ? size_of(shape, call->level_count) : 0;
	if (call->call.size_bytes == 0)
		return call->call.run(&call->call);

	struct stream_ref place;
	struct device *device;
	CUresult result = device_of_thread(&place, &device);
	return result == CUDA_SUCCESS
		       ? outside_alloc(device, &place, &call->call)
		       : result;
}

static CUresult
run_2d(struct outside_call *call)
{
	struct array_call *of = (struct array_call *)call;
	CUresult result = driver.array_create(of->array, of->shape);
	if (result == CUDA_SUCCESS && of->array)
		call->key = (uintptr_t) * (CUarray *)of->array;
	return result;
}

static CUresult
run_3d(struct outside_call *call)
{
	struct array_call *of = (struct array_call *)call;
	CUresult result = driver.array_create_3d(of->array, of->shape);
	if (result == CUDA_SUCCESS && of->array)
		call->key = (uintptr_t) * (CUarray *)of->array;
	return result;
}

static CUresult
run_mipmap(struct outside_call *call)
{
	struct array_call *of = (struct array_call *)call;
	CUresult result =
		driver.mipmap_create(of->array, of->shape, of->level_count);
	if (result == CUDA_SUCCESS && of->array)
		call->key = (uintptr_t) * (CUmipmappedArray *)of->array;
	return result;
}

CUresult
arrays_create(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
	if (!shape)
		return driver.array_create(array, shape);
	CUDA_ARRAY3D_DESCRIPTOR flat = {.Width = shape->Width,
					.Height = shape->Height,
					.Format = shape->Format,
					.NumChannels = shape->NumChannels};
	return create(&(struct array_call){{.run = run_2d}, array, shape, 1},
		      &flat);
}

CUresult
arrays_create_3d(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
	return create(&(struct array_call){{.run = run_3d}, array, shape, 1},
		      shape);
}

CUresult
arrays_create_mipmap(CUmipmappedArray *array,
		     const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned level_count)
{
	return create(
		&(struct array_call){
			{.run = run_mipmap}, array, shape, level_count},
		shape);
}

CUresult
arrays_destroy(CUarray array)
{
	struct unpooled_block *record =
		unpooled_take(UNPOOLED_ARRAY, (uintptr_t)array);
	CUresult result = driver.array_destroy(array);
	unpooled_finish_free(record, result, NULL);
	return result;
}

CUresult
arrays_destroy_mipmap(CUmipmappedArray array)
{
	struct unpooled_block *record =
		unpooled_take(UNPOOLED_ARRAY, (uintptr_t)array);
	CUresult result = driver.mipmap_destroy(array);
	unpooled_finish_free(record, result, NULL);
	return result;
}
