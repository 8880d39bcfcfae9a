/* start.c: finding the driver, and lazy start-up on the primary context. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

#define PER_THREAD_SINCE 7000
#define HAS_STREAM_NOARG false
#define HAS_STREAM_PLAIN false
#define HAS_STREAM_PTSZ true
#define HAS_STREAM_PTDS true

static const struct query {
	const char *name;
	int version;
	bool has_stream;
	size_t offset;
} queries[] = {
#define ROW(form, name, suffix, since, ...)                                    \
	{"cu" #name, since, HAS_STREAM_##form,                                 \
	 offsetof(struct driver, name##suffix)},
#include "../entry_points.inc"
#undef ROW
};

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static int load_result = cudaErrorInsufficientDriver;
static struct driver legacy;
static struct driver per_thread;
static atomic_bool initialized;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext *retained; /* Guarded by lock. By device. */
static int device_count;    /* Guarded by lock. */

static _Thread_local int selected_device;

/* Called through pointers of every signature, and reads no argument. */
static int
missing(void)
{
	return cudaErrorNotSupported;
}

static void
resolve(struct driver *table, const struct query *query, int version,
	cuuint64_t flags)
{
	void *function = NULL;
	if (version <= CUDART_VERSION)
		legacy.GetProcAddress_v2(query->name, &function, version, flags,
					 NULL);
	if (!function)
		function = (void *)missing;
	memcpy((char *)table + query->offset, &function, sizeof(function));
}

static void
load(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	void *lookup = library ? dlsym(library, "cuGetProcAddress_v2") : NULL;
	if (!lookup)
		return;

	/* NVIDIA's runtime opens with these two, and uses the second answer. */
	memcpy(&legacy.GetProcAddress_v2, &lookup, sizeof(lookup));
	legacy.GetProcAddress_v2("", &lookup, 0, 0, NULL);
	if (legacy.GetProcAddress_v2("cuGetProcAddress", &lookup, 12000, 0,
				     NULL) ||
	    !lookup)
		return;
	memcpy(&legacy.GetProcAddress_v2, &lookup, sizeof(lookup));

	for (size_t i = 0; i < LENGTH(queries); i++)
		resolve(&legacy, &queries[i], queries[i].version, 0);
	per_thread = legacy;
	for (size_t i = 0; i < LENGTH(queries); i++) {
		int version = queries[i].version;
		if (queries[i].has_stream)
			resolve(&per_thread, &queries[i],
				version > PER_THREAD_SINCE ? version
							   : PER_THREAD_SINCE,
				CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
	}
	load_result = cudaSuccess;
}

const struct driver *
runtime_driver(bool wants_per_thread)
{
	return wants_per_thread ? &per_thread : &legacy;
}

static int
retain_locked(int device, CUcontext *context)
{
	if (!retained) {
		TRY(legacy.DeviceGetCount(&device_count));
		retained = calloc((size_t)device_count, sizeof(void *));
		if (!retained)
			return cudaErrorMemoryAllocation;
	}
	if (device < 0 || device >= device_count)
		return cudaErrorInvalidDevice;

	/* Someone may have reset it, and only a retain brings it back. */
	unsigned flags;
	int active;
	TRY(legacy.DevicePrimaryCtxGetState(device, &flags, &active));
	if (!retained[device] || !active) {
		TRY(legacy.DevicePrimaryCtxRetain(context, device));
		if (retained[device])
			TRY(legacy.DevicePrimaryCtxRelease(device));
		retained[device] = *context;
	}
	*context = retained[device];
	return cudaSuccess;
}

/* A forked child fails here, before a lock that another thread may hold. */
static int
check_driver(CUcontext *current)
{
	return legacy.CtxGetCurrent(current);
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
	TRY(legacy.DevicePrimaryCtxReset(device));
	pthread_mutex_lock(&lock);
	int result = cudaSuccess;
	if (retained && retained[device]) {
		retained[device] = NULL;
		result = legacy.DevicePrimaryCtxRelease(device);
	}
	pthread_mutex_unlock(&lock);
	selected_device = device;
	return result;
}

int
runtime_set_device(int device)
{
	CUcontext context;
	TRY(runtime_primary_context(device, &context));
	TRY(legacy.CtxSetCurrent(context));
	selected_device = device;
	return cudaSuccess;
}

int
runtime_get_device(int *device)
{
	int result = legacy.CtxGetDevice(device);
	if (result != CUDA_ERROR_INVALID_CONTEXT &&
	    result != CUDA_ERROR_CONTEXT_IS_DESTROYED)
		return result;
	*device = selected_device;
	return cudaSuccess;
}

int
runtime_start(enum need need)
{
	if (need == NEEDS_NOTHING)
		return cudaSuccess;
	pthread_once(&loaded, load);
	TRY(load_result);
	if (need == NEEDS_LIBRARY)
		return cudaSuccess;
	if (!initialized) {
		TRY(legacy.Init(0));
		initialized = true;
	}
	if (need == NEEDS_DRIVER)
		return cudaSuccess;

	/* A context that the job made current by itself is used as it is. */
	int device;
	return legacy.CtxGetDevice(&device) == CUDA_SUCCESS
		       ? cudaSuccess
		       : runtime_set_device(selected_device);
}
