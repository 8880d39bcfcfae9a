/* start.c: lazy start-up on the primary context. */
#include <pthread.h>
#include <stdlib.h>

#include "runtime.h"

atomic_bool runtime_has_driver;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext *retained; /* Guarded by lock. By device. */
static int device_count;    /* Guarded by lock. */

static _Thread_local int selected_device;

static int
retain_locked(int device, CUcontext *context)
{
	const struct driver *cu = table_get(false);
	if (!retained) {
		TRY(cu->DeviceGetCount(&device_count));
		retained = calloc((size_t)device_count, sizeof(void *));
		if (!retained)
			return cudaErrorMemoryAllocation;
	}
	if (device < 0 || device >= device_count)
		return cudaErrorInvalidDevice;

	/* Someone may have reset it, and only a retain brings it back. */
	unsigned flags;
	int active;
	TRY(cu->DevicePrimaryCtxGetState(device, &flags, &active));
	if (!retained[device] || !active) {
		TRY(cu->DevicePrimaryCtxRetain(context, device));
		if (retained[device])
			TRY(cu->DevicePrimaryCtxRelease(device));
		retained[device] = *context;
	}
	*context = retained[device];
	return cudaSuccess;
}

/* A forked child fails here, before a lock that another thread may hold. */
static int
check_driver(CUcontext *current)
{
	const struct driver *cu = table_get(false);
	return cu->CtxGetCurrent(current);
}

int
runtime_primary_context(int device, CUcontext *context)
{
	TRY(check_driver(context));
	pthread_mutex_lock(&lock);
	int result = retain_locked(device, context);
	pthread_mutex_unlock(&lock);
	return result;
}

int
runtime_reset_device(int device)
{
	const struct driver *cu = table_get(false);
	TRY(cu->DevicePrimaryCtxReset(device));
	pthread_mutex_lock(&lock);
	int result = cudaSuccess;
	if (retained && retained[device]) {
		retained[device] = NULL;
		result = cu->DevicePrimaryCtxRelease(device);
	}
	pthread_mutex_unlock(&lock);
	selected_device = device;
	return result;
}

int
runtime_set_device(int device)
{
	const struct driver *cu = table_get(false);
	CUcontext context;
	TRY(runtime_primary_context(device, &context));
	TRY(cu->CtxSetCurrent(context));
	selected_device = device;
	return cudaSuccess;
}

int
runtime_get_device(int *device)
{
	const struct driver *cu = table_get(false);
	int result = cu->CtxGetDevice(device);
	if (result != CUDA_ERROR_INVALID_CONTEXT &&
	    result != CUDA_ERROR_CONTEXT_IS_DESTROYED)
		return result;
	*device = selected_device;
	return cudaSuccess;
}

int
runtime_start_driver(enum need need)
{
	if (!table_load())
		return cudaErrorInsufficientDriver;
	if (need == NEEDS_LIBRARY)
		return cudaSuccess;
	TRY(table_get(false)->Init(0));
	runtime_has_driver = true;
	return cudaSuccess;
}

int
runtime_start_context(void)
{
	return runtime_set_device(selected_device);
}
