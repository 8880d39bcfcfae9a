/* opaque.c: arrays and modules, which take room but have no address. */
#include <stdlib.h>
#include <unistd.h>

#include "costs.h"
#include "globals.h"
#include "handles.h"
#include "memory.h"
#include "stream.h"

#define MODULE_BYTES PAGE_BYTES
#define LARGEST_EXTENT (UINT64_C(1) << 17)
#define LARGEST_1D_EXTENT (UINT64_C(1) << 28)
#define LARGEST_BLOCK_THREADS 1024

struct opaque {
	void *handle;
	struct context *context;
	struct possession possession;
	uint64_t size;
	CUfunction function; /* Kernels are all alike, so a module has one. */
	struct global *globals;
};

static void
destroy(struct possession *possession)
{
	struct opaque *opaque =
		CONTAINER(possession, struct opaque, possession);
	cost_add(COST_FREE_PAGES, opaque->size);
	memory_credit(opaque->context->device, opaque->size);
	if (opaque->function)
		handle_close(opaque->function);
	globals_free(opaque->globals, false);
	handle_close(opaque->handle);
	list_remove(&possession->link);
	live_objects.allocations--;
	free(opaque);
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
	struct opaque *opaque = must_calloc(1, sizeof(*opaque));
	opaque->context = context;
	opaque->size = size;
	opaque->handle = handle_open(kind, opaque, NULL);
	context_possess(context, &opaque->possession, destroy);
	live_objects.allocations++;
	return opaque->handle;
}

static CUresult
destroy_named(enum handle_kind kind, const void *handle)
{
	struct opaque *opaque = handle_object(kind, handle);
	if (!opaque)
		return CUDA_ERROR_INVALID_HANDLE;
	destroy(&opaque->possession);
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

/* Of the image, only the variables' names and sizes are read. */
CUresult
module_load(CUmodule *module, const void *image)
{
	if (!module || !image)
		return CUDA_ERROR_INVALID_VALUE;
	*module = create(HANDLE_MODULE, MODULE_BYTES);
	if (!*module)
		return CUDA_ERROR_OUT_OF_MEMORY;
	struct opaque *opaque = handle_object(HANDLE_MODULE, *module);
	opaque->globals = globals_read(image);
	return CUDA_SUCCESS;
}

CUresult
module_load_file(CUmodule *module, const char *path)
{
	if (path && access(path, R_OK) != 0)
		return CUDA_ERROR_FILE_NOT_FOUND;
	return module_load(module, path);
}

CUresult
module_load_with_options(CUmodule *module, const void *image, unsigned count,
			 CUjit_option *options, void **values)
{
	if (count && (!options || !values))
		return CUDA_ERROR_INVALID_VALUE;
	return module_load(module, image);
}

CUresult
module_unload(CUmodule handle)
{
	struct opaque *module = handle_object(HANDLE_MODULE, handle);
	if (!module)
		return CUDA_ERROR_INVALID_HANDLE;
	/* A free drops the lock, so the module has to be gone by then. */
	struct global *globals = module->globals;
	module->globals = NULL;
	destroy(&module->possession);
	globals_free(globals, true);
	return CUDA_SUCCESS;
}

CUresult
module_get_global(CUdeviceptr *address, size_t *size, CUmodule handle,
		  const char *name)
{
	struct opaque *module = handle_object(HANDLE_MODULE, handle);
	if (!module)
		return CUDA_ERROR_INVALID_HANDLE;
	if (module->context != context_current())
		return CUDA_ERROR_INVALID_CONTEXT;
	return name ? globals_find(module->globals, name, address, size)
		    : CUDA_ERROR_INVALID_VALUE;
}

CUresult
module_get_function(CUfunction *function, CUmodule handle, const char *name)
{
	struct opaque *module = handle_object(HANDLE_MODULE, handle);
	if (!module)
		return CUDA_ERROR_INVALID_HANDLE;
	if (!function || !name)
		return CUDA_ERROR_INVALID_VALUE;
	if (!module->function)
		module->function = handle_open(HANDLE_FUNCTION, module, NULL);
	*function = module->function;
	return CUDA_SUCCESS;
}

CUresult
launch_kernel(CUfunction function, unsigned grid_x, unsigned grid_y,
	      unsigned grid_z, unsigned block_x, unsigned block_y,
	      unsigned block_z, unsigned shared_bytes, CUstream handle,
	      void **arguments, void **extra)
{
	(void)shared_bytes;
	struct stream *stream;
	TRY(stream_find_usable(handle, &stream));
	const struct opaque *module = handle_object(HANDLE_FUNCTION, function);
	if (!module || module->context != stream->context)
		return CUDA_ERROR_INVALID_HANDLE;
	double threads = (double)block_x * block_y * block_z;
	if (!grid_x || !grid_y || !grid_z || threads < 1 ||
	    threads > LARGEST_BLOCK_THREADS || (arguments && extra))
		return CUDA_ERROR_INVALID_VALUE;
	stream_submit(stream, &(struct work){.kind = WORK_KERNEL});
	return CUDA_SUCCESS;
}

CUresult
launch_host_function(CUstream handle, CUhostFn function, void *argument)
{
	struct stream *stream;
	TRY(stream_find_usable(handle, &stream));
	if (!function)
		return CUDA_ERROR_INVALID_VALUE;
	struct work work = {
		.kind = WORK_HOST_FUNCTION,
		.function = function,
		.argument = argument,
	};
	stream_submit(stream, &work);
	return CUDA_SUCCESS;
}
