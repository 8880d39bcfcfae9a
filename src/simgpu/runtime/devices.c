/* devices.c: versions, devices, peers and the driver's entry points. */
#include <string.h>

#include "runtime.h"

API(cudaRuntimeGetVersion, NEEDS_NOTHING, (int *, version))
{
	if (!version)
		return cudaErrorInvalidValue;
	*version = CUDART_VERSION;
	return cudaSuccess;
}

API(cudaDriverGetVersion, NEEDS_NOTHING, (int *, version))
{
	if (!version)
		return cudaErrorInvalidValue;
	*version = 0;
	return runtime_start(NEEDS_LIBRARY) ? cudaSuccess
					    : cu->DriverGetVersion(version);
}

API(cudaGetDeviceCount, NEEDS_NOTHING, (int *, count))
{
	if (!count)
		return cudaErrorInvalidValue;
	*count = 0;
	TRY(runtime_start(NEEDS_DRIVER));
	return cu->DeviceGetCount(count);
}

API(cudaSetDevice, NEEDS_DRIVER, (int, device))
{
	return runtime_set_device(device);
}

API(cudaGetDevice, NEEDS_DRIVER, (int *, device))
{
	return device ? runtime_get_device(device) : cudaErrorInvalidValue;
}

API(cudaSetDeviceFlags, NEEDS_DRIVER, (unsigned, flags))
{
	int device;
	TRY(runtime_get_device(&device));
	return cu->DevicePrimaryCtxSetFlags(device, flags);
}

API(cudaGetDeviceFlags, NEEDS_CONTEXT, (unsigned *, flags))
{
	return cu->CtxGetFlags(flags);
}

API(cudaDeviceGetAttribute, NEEDS_DRIVER, (int *, value),
    (enum cudaDeviceAttr, attribute), (int, device))
{
	return cu->DeviceGetAttribute(value, (CUdevice_attribute)attribute,
				      device);
}

API(cudaDeviceGetPCIBusId, NEEDS_DRIVER, (char *, text), (int, size),
    (int, device))
{
	return cu->DeviceGetPCIBusId(text, size, device);
}

API(cudaDeviceGetStreamPriorityRange, NEEDS_CONTEXT, (int *, least),
    (int *, greatest))
{
	return cu->CtxGetStreamPriorityRange(least, greatest);
}

/* Each of these fields is an int or a size_t. */
#define PROPERTY(field, attribute)                                             \
	{                                                                      \
		CU_DEVICE_ATTRIBUTE_##attribute,                               \
			offsetof(struct cudaDeviceProp, field),                \
			sizeof(((struct cudaDeviceProp *)0)->field)            \
	}
static const struct property {
	CUdevice_attribute attribute;
	size_t offset;
	size_t size;
} properties[] = {
	PROPERTY(major, COMPUTE_CAPABILITY_MAJOR),
	PROPERTY(minor, COMPUTE_CAPABILITY_MINOR),
	PROPERTY(multiProcessorCount, MULTIPROCESSOR_COUNT),
	PROPERTY(warpSize, WARP_SIZE),
	PROPERTY(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK),
	PROPERTY(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR),
	PROPERTY(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR),
	PROPERTY(maxThreadsDim[0], MAX_BLOCK_DIM_X),
	PROPERTY(maxThreadsDim[1], MAX_BLOCK_DIM_Y),
	PROPERTY(maxThreadsDim[2], MAX_BLOCK_DIM_Z),
	PROPERTY(maxGridSize[0], MAX_GRID_DIM_X),
	PROPERTY(maxGridSize[1], MAX_GRID_DIM_Y),
	PROPERTY(maxGridSize[2], MAX_GRID_DIM_Z),
	PROPERTY(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK),
	PROPERTY(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
	PROPERTY(sharedMemPerMultiprocessor,
		 MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
	PROPERTY(regsPerBlock, MAX_REGISTERS_PER_BLOCK),
	PROPERTY(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR),
	PROPERTY(totalConstMem, TOTAL_CONSTANT_MEMORY),
	PROPERTY(l2CacheSize, L2_CACHE_SIZE),
	PROPERTY(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH),
	PROPERTY(memPitch, MAX_PITCH),
	PROPERTY(textureAlignment, TEXTURE_ALIGNMENT),
	PROPERTY(asyncEngineCount, ASYNC_ENGINE_COUNT),
	PROPERTY(concurrentKernels, CONCURRENT_KERNELS),
	PROPERTY(streamPrioritiesSupported, STREAM_PRIORITIES_SUPPORTED),
	PROPERTY(unifiedAddressing, UNIFIED_ADDRESSING),
	PROPERTY(canMapHostMemory, CAN_MAP_HOST_MEMORY),
	PROPERTY(hostRegisterSupported, HOST_REGISTER_SUPPORTED),
	PROPERTY(managedMemory, MANAGED_MEMORY),
	PROPERTY(concurrentManagedAccess, CONCURRENT_MANAGED_ACCESS),
	PROPERTY(memoryPoolsSupported, MEMORY_POOLS_SUPPORTED),
	PROPERTY(gpuDirectRDMASupported, GPU_DIRECT_RDMA_SUPPORTED),
	PROPERTY(pciBusID, PCI_BUS_ID),
};

API(cudaGetDeviceProperties, NEEDS_DRIVER, (struct cudaDeviceProp *, answer),
    (int, device))
{
	if (!answer)
		return cudaErrorInvalidValue;
	memset(answer, 0, sizeof(*answer));
	TRY(cu->DeviceGetName(answer->name, sizeof(answer->name), device));
	TRY(cu->DeviceGetUuid_v2(&answer->uuid, device));
	TRY(cu->DeviceTotalMem_v2(&answer->totalGlobalMem, device));
	for (size_t i = 0; i < LENGTH(properties); i++) {
		int value;
		TRY(cu->DeviceGetAttribute(&value, properties[i].attribute,
					   device));
		void *field = (char *)answer + properties[i].offset;
		if (properties[i].size == sizeof(int))
			*(int *)field = value;
		else
			*(size_t *)field = (size_t)value;
	}
	return cudaSuccess;
}

static int
synchronize(void)
{
	TRY(runtime_start(NEEDS_CONTEXT));
	return table_get(false)->CtxSynchronize();
}

EXPORTED cudaError_t
cudaDeviceSynchronize(void)
{
	return runtime_finish(synchronize());
}

static int
reset(void)
{
	int device;
	TRY(runtime_start(NEEDS_DRIVER));
	TRY(runtime_get_device(&device));
	return runtime_reset_device(device);
}

EXPORTED cudaError_t
cudaDeviceReset(void)
{
	return runtime_finish(reset());
}

API(cudaDeviceCanAccessPeer, NEEDS_DRIVER, (int *, can), (int, device),
    (int, peer))
{
	return cu->DeviceCanAccessPeer(can, device, peer);
}

API(cudaDeviceEnablePeerAccess, NEEDS_CONTEXT, (int, peer), (unsigned, flags))
{
	CUcontext context;
	TRY(runtime_primary_context(peer, &context));
	return cu->CtxEnablePeerAccess(context, flags);
}

API(cudaDeviceDisablePeerAccess, NEEDS_CONTEXT, (int, peer))
{
	CUcontext context;
	TRY(runtime_primary_context(peer, &context));
	return cu->CtxDisablePeerAccess(context);
}

static int
find_entry_point(const struct driver *cu, const char *name, void **function,
		 int version, unsigned long long flags,
		 enum cudaDriverEntryPointQueryResult *status)
{
	if (flags == cudaEnableDefault && cu == table_get(true))
		flags = cudaEnablePerThreadDefaultStream;
	return cu->GetProcAddress_v2(name, function, version, flags,
				     (CUdriverProcAddressQueryResult *)status);
}

/* CUDA 13 keeps this call but marks it as deprecated. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

STREAM_API(cudaGetDriverEntryPoint, _ptsz, NEEDS_LIBRARY, (const char *, name),
	   (void **, function), (unsigned long long, flags),
	   (enum cudaDriverEntryPointQueryResult *, status))
{
	int version;
	TRY(cu->DriverGetVersion(&version));
	return find_entry_point(cu, name, function,
				version < CUDART_VERSION ? version
							 : CUDART_VERSION,
				flags, status);
}

#if CUDART_VERSION >= 12050
STREAM_API(cudaGetDriverEntryPointByVersion, _ptsz, NEEDS_LIBRARY,
	   (const char *, name), (void **, function), (unsigned, version),
	   (unsigned long long, flags),
	   (enum cudaDriverEntryPointQueryResult *, status))
{
	return find_entry_point(cu, name, function, (int)version, flags,
				status);
}
#endif
