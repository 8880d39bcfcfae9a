/* limits.c: a context's limits, and the card memory that they take. */
#include "context.h"
#include "device.h"
#include "settings.h"

CUresult
context_get_limit(size_t *value, CUlimit limit)
{
	if (!value || (unsigned)limit >= CU_LIMIT_MAX)
		return CUDA_ERROR_INVALID_VALUE;
	*value = context_current()->limits[limit];
	return CUDA_SUCCESS;
}

/* How many times over the card holds a limit's value. */
static uint64_t
copies_of(CUlimit limit)
{
	if (!settings.limits_take_memory)
		return 0;
	if (limit == CU_LIMIT_STACK_SIZE)
		return (uint64_t)MULTIPROCESSORS * THREADS_PER_MULTIPROCESSOR;
	return limit == CU_LIMIT_MALLOC_HEAP_SIZE ||
	       limit == CU_LIMIT_PRINTF_FIFO_SIZE;
}

CUresult
context_set_limit(CUlimit limit, size_t value)
{
	if ((unsigned)limit >= CU_LIMIT_MAX)
		return CUDA_ERROR_INVALID_VALUE;
	struct context *context = context_current();
	uint64_t copies = copies_of(limit);
	if (copies && value > LARGEST_BYTES / copies)
		return CUDA_ERROR_OUT_OF_MEMORY;
	TRY(charge_set(&context->limit_charges[limit], context,
		       round_up(copies * value, PAGE_BYTES)));
	context->limits[limit] = value;
	return CUDA_SUCCESS;
}
