/* function.c: what may be asked about a kernel. The answers do not vary. */
#include "device.h"
#include "handles.h"

#define BLOCKS_PER_MULTIPROCESSOR 32

static CUresult
check(CUfunction function)
{
	return handle_object(HANDLE_FUNCTION, function)
		       ? CUDA_SUCCESS
		       : CUDA_ERROR_INVALID_HANDLE;
}

CUresult
function_get_attribute(int *value, CUfunction_attribute attribute,
		       CUfunction function)
{
	static const int values[CU_FUNC_ATTRIBUTE_MAX] = {
		[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
		[CU_FUNC_ATTRIBUTE_NUM_REGS] = 32,
		[CU_FUNC_ATTRIBUTE_PTX_VERSION] = 80,
		[CU_FUNC_ATTRIBUTE_BINARY_VERSION] = 80,
		[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = 48 * 1024,
	};
	TRY(check(function));
	if (!value || (size_t)attribute >= LENGTH(values))
		return CUDA_ERROR_INVALID_VALUE;
	*value = values[attribute];
	return CUDA_SUCCESS;
}

CUresult
function_set_attribute(CUfunction function, CUfunction_attribute attribute,
		       int value)
{
	(void)attribute;
	(void)value;
	return check(function);
}

CUresult
function_set_cache(CUfunction function, CUfunc_cache preference)
{
	(void)preference;
	return check(function);
}

CUresult
function_occupancy(int *blocks, CUfunction function, int threads,
		   size_t shared_bytes)
{
	(void)shared_bytes;
	TRY(check(function));
	if (!blocks || threads < 1)
		return CUDA_ERROR_INVALID_VALUE;
	*blocks = (int)smaller(THREADS_PER_MULTIPROCESSOR / threads,
			       BLOCKS_PER_MULTIPROCESSOR);
	return CUDA_SUCCESS;
}

CUresult
function_occupancy_with_flags(int *blocks, CUfunction function, int threads,
			      size_t shared_bytes, unsigned flags)
{
	(void)flags;
	return function_occupancy(blocks, function, threads, shared_bytes);
}
