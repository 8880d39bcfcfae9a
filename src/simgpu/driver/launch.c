#include "launch.h"

#include "module.h"
#include "space.h"

#define LARGEST_BLOCK_THREADS 1024

CUresult
launch_describe(const CUDA_KERNEL_NODE_PARAMS_v1 *request,
		struct context *context, struct work *work)
{
	const struct kernel *kernel;
	TRY(module_find_kernel(request->func, context, &kernel));
	double threads = (double)request->blockDimX * request->blockDimY *
			 request->blockDimZ;
	if (!request->gridDimX || !request->gridDimY || !request->gridDimZ ||
	    threads < 1 || threads > LARGEST_BLOCK_THREADS)
		return CUDA_ERROR_INVALID_VALUE;
	*work = (struct work){.kind = WORK_KERNEL};
	return launch_new(kernel, request->kernelParams, request->extra,
			  &work->launch);
}

/* Takes over the work's reference to its launch. */
static CUresult
submit(struct stream *stream, const struct work *work)
{
	CUresult result = stream->capture
				  ? CUDA_SUCCESS
				  : launch_check(work->launch, stream->context);
	if (result == CUDA_SUCCESS)
		stream_submit(stream, work);
	launch_release(work->launch);
	return result;
}

static CUresult
submit_kernel(const CUDA_KERNEL_NODE_PARAMS_v1 *request, CUstream handle,
	      bool is_dependent)
{
	struct stream *stream;
	struct work work;
	TRY(stream_find_usable(handle, &stream));
	TRY(launch_describe(request, stream->context, &work));
	work.launch->is_dependent = is_dependent;
	return submit(stream, &work);
}

CUresult
launch_kernel(CUfunction function, unsigned grid_x, unsigned grid_y,
	      unsigned grid_z, unsigned block_x, unsigned block_y,
	      unsigned block_z, unsigned shared_bytes, CUstream handle,
	      void **arguments, void **extra)
{
	CUDA_KERNEL_NODE_PARAMS_v1 request = {
		function, grid_x,  grid_y,       grid_z,    block_x,
		block_y,  block_z, shared_bytes, arguments, extra,
	};
	return submit_kernel(&request, handle, false);
}

CUresult
launch_cooperative(CUfunction function, unsigned grid_x, unsigned grid_y,
		   unsigned grid_z, unsigned block_x, unsigned block_y,
		   unsigned block_z, unsigned shared_bytes, CUstream stream,
		   void **arguments)
{
	return launch_kernel(function, grid_x, grid_y, grid_z, block_x, block_y,
			     block_z, shared_bytes, stream, arguments, NULL);
}

static bool
is_dependent(const CUlaunchConfig *launch)
{
	for (unsigned i = 0; i < launch->numAttrs; i++) {
		const CUlaunchAttribute *attribute = &launch->attrs[i];
		if (attribute->id ==
		    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
			return attribute->value
				.programmaticStreamSerializationAllowed;
	}
	return false;
}

CUresult
launch_configured(const CUlaunchConfig *launch, CUfunction function,
		  void **arguments, void **extra)
{
	if (!launch || (launch->numAttrs && !launch->attrs))
		return CUDA_ERROR_INVALID_VALUE;
	CUDA_KERNEL_NODE_PARAMS_v1 request = {
		function,          launch->gridDimX,
		launch->gridDimY,  launch->gridDimZ,
		launch->blockDimX, launch->blockDimY,
		launch->blockDimZ, launch->sharedMemBytes,
		arguments,         extra,
	};
	return submit_kernel(&request, launch->hStream, is_dependent(launch));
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

static CUresult
check_word(CUdeviceptr address)
{
	return address % sizeof(uint32_t) || !region_at(address)
		       ? CUDA_ERROR_INVALID_VALUE
		       : CUDA_SUCCESS;
}

CUresult
launch_write_value(CUstream handle, CUdeviceptr address, cuuint32_t value,
		   unsigned flags)
{
	struct stream *stream;
	TRY(stream_find_usable(handle, &stream));
	TRY(check_word(address));
	if (flags & ~(unsigned)CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER)
		return CUDA_ERROR_INVALID_VALUE;
	struct work work = {
		.kind = WORK_TRANSFER,
		.is_signal = true,
		.transfer = {.to.address = address,
			     .width = sizeof(value),
			     .height = 1,
			     .is_fill = true,
			     .pattern = value},
	};
	stream_submit(stream, &work);
	return CUDA_SUCCESS;
}

CUresult
launch_wait_value(CUstream handle, CUdeviceptr address, cuuint32_t value,
		  unsigned flags)
{
	struct stream *stream;
	TRY(stream_find_usable(handle, &stream));
	TRY(check_word(address));
	if (flags > CU_STREAM_WAIT_VALUE_NOR)
		return flags & CU_STREAM_WAIT_VALUE_FLUSH
			       ? CUDA_ERROR_NOT_SUPPORTED
			       : CUDA_ERROR_INVALID_VALUE;
	struct work work = {
		.kind = WORK_KERNEL,
		.launch = launch_new_wait(address, value, flags),
	};
	return submit(stream, &work);
}
