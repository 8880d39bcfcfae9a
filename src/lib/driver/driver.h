/*
 * driver.h: the real driver's functions.
 *
 * They are found in libcuda.so.1 itself, never by a global lookup, which could
 * give our own export or a framework's stub. Stream calls are the legacy
 * flavour: a per-thread caller passes CU_STREAM_PER_THREAD.
 */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#define DRIVER_SONAME "libcuda.so.1"

/* Signatures are spelled out, because cuda.h shows only one ABI of each. */
/* clang-format off */
#define DRIVER_FUNCTIONS(X) \
X(init, "cuInit", (unsigned)) \
X(get_version, "cuDriverGetVersion", (int *)) \
X(get_error_name, "cuGetErrorName", (CUresult, const char **)) \
X(get_proc_address_v1, "cuGetProcAddress", (const char *, void **, int, cuuint64_t)) \
X(get_proc_address, "cuGetProcAddress_v2", (const char *, void **, int, cuuint64_t, void *)) \
X(device_count, "cuDeviceGetCount", (int *)) \
X(device_attribute, "cuDeviceGetAttribute", (int *, CUdevice_attribute, CUdevice)) \
X(device_uuid, "cuDeviceGetUuid_v2", (CUuuid *, CUdevice)) \
X(device_total, "cuDeviceTotalMem_v2", (size_t *, CUdevice)) \
X(device_can_access, "cuDeviceCanAccessPeer", (int *, CUdevice, CUdevice)) \
X(primary_retain, "cuDevicePrimaryCtxRetain", (CUcontext *, CUdevice)) \
X(primary_release_v1, "cuDevicePrimaryCtxRelease", (CUdevice)) \
X(primary_release, "cuDevicePrimaryCtxRelease_v2", (CUdevice)) \
X(primary_reset_v1, "cuDevicePrimaryCtxReset", (CUdevice)) \
X(primary_reset, "cuDevicePrimaryCtxReset_v2", (CUdevice)) \
X(primary_state, "cuDevicePrimaryCtxGetState", (CUdevice, unsigned *, int *)) \
X(context_destroy, "cuCtxDestroy_v2", (CUcontext)) \
X(context_current, "cuCtxGetCurrent", (CUcontext *)) \
X(context_push, "cuCtxPushCurrent_v2", (CUcontext)) \
X(context_pop, "cuCtxPopCurrent_v2", (CUcontext *)) \
X(context_device, "cuCtxGetDevice", (CUdevice *)) \
X(context_synchronize, "cuCtxSynchronize", (void)) \
X(context_record, "cuCtxRecordEvent", (CUcontext, CUevent)) \
X(peer_enable, "cuCtxEnablePeerAccess", (CUcontext, unsigned)) \
X(stream_context, "cuStreamGetCtx", (CUstream, CUcontext *)) \
X(stream_synchronize, "cuStreamSynchronize", (CUstream)) \
X(stream_destroy, "cuStreamDestroy_v2", (CUstream)) \
X(stream_is_capturing, "cuStreamIsCapturing", (CUstream, CUstreamCaptureStatus *)) \
X(capture_begin_v1, "cuStreamBeginCapture", (CUstream)) \
X(capture_begin, "cuStreamBeginCapture_v2", (CUstream, CUstreamCaptureMode)) \
X(capture_begin_to_graph, "cuStreamBeginCaptureToGraph", (CUstream, CUgraph, const CUgraphNode *, const void *, size_t, CUstreamCaptureMode)) \
X(capture_end, "cuStreamEndCapture", (CUstream, CUgraph *)) \
X(capture_exchange_mode, "cuThreadExchangeStreamCaptureMode", (CUstreamCaptureMode *)) \
X(event_create, "cuEventCreate", (CUevent *, unsigned)) \
X(event_destroy, "cuEventDestroy_v2", (CUevent)) \
X(event_record, "cuEventRecord", (CUevent, CUstream)) \
X(event_query, "cuEventQuery", (CUevent)) \
X(event_synchronize, "cuEventSynchronize", (CUevent)) \
X(mem_get_info, "cuMemGetInfo_v2", (size_t *, size_t *)) \
X(mem_alloc, "cuMemAlloc_v2", (CUdeviceptr *, size_t)) \
X(mem_alloc_pitch, "cuMemAllocPitch_v2", (CUdeviceptr *, size_t *, size_t, size_t, unsigned)) \
X(mem_alloc_managed, "cuMemAllocManaged", (CUdeviceptr *, size_t, unsigned)) \
X(mem_free, "cuMemFree_v2", (CUdeviceptr)) \
X(mem_alloc_async, "cuMemAllocAsync", (CUdeviceptr *, size_t, CUstream)) \
X(mem_alloc_from_pool, "cuMemAllocFromPoolAsync", (CUdeviceptr *, size_t, CUmemoryPool, CUstream)) \
X(mem_free_async, "cuMemFreeAsync", (CUdeviceptr, CUstream)) \
X(mem_address_range, "cuMemGetAddressRange_v2", (CUdeviceptr *, size_t *, CUdeviceptr)) \
X(pointer_attribute, "cuPointerGetAttribute", (void *, CUpointer_attribute, CUdeviceptr)) \
X(pointer_attributes, "cuPointerGetAttributes", (unsigned, CUpointer_attribute *, void **, CUdeviceptr)) \
X(ipc_get_handle, "cuIpcGetMemHandle", (CUipcMemHandle *, CUdeviceptr)) \
X(ipc_open_v1, "cuIpcOpenMemHandle", (CUdeviceptr *, CUipcMemHandle, unsigned)) \
X(ipc_open, "cuIpcOpenMemHandle_v2", (CUdeviceptr *, CUipcMemHandle, unsigned)) \
X(ipc_close, "cuIpcCloseMemHandle", (CUdeviceptr)) \
X(pointer_set_attribute, "cuPointerSetAttribute", (const void *, CUpointer_attribute, CUdeviceptr)) \
X(mem_export, "cuMemExportToShareableHandle", (void *, CUmemGenericAllocationHandle, CUmemAllocationHandleType, unsigned long long)) \
X(mem_import, "cuMemImportFromShareableHandle", (CUmemGenericAllocationHandle *, void *, CUmemAllocationHandleType)) \
X(array_create, "cuArrayCreate_v2", (CUarray *, const CUDA_ARRAY_DESCRIPTOR *)) \
X(array_create_3d, "cuArray3DCreate_v2", (CUarray *, const CUDA_ARRAY3D_DESCRIPTOR *)) \
X(array_destroy, "cuArrayDestroy", (CUarray)) \
X(mipmap_create, "cuMipmappedArrayCreate", (CUmipmappedArray *, const CUDA_ARRAY3D_DESCRIPTOR *, unsigned)) \
X(mipmap_destroy, "cuMipmappedArrayDestroy", (CUmipmappedArray)) \
X(address_reserve, "cuMemAddressReserve", (CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long)) \
X(address_free, "cuMemAddressFree", (CUdeviceptr, size_t)) \
X(mem_granularity, "cuMemGetAllocationGranularity", (size_t *, const CUmemAllocationProp *, CUmemAllocationGranularity_flags)) \
X(mem_create, "cuMemCreate", (CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, unsigned long long)) \
X(mem_release, "cuMemRelease", (CUmemGenericAllocationHandle)) \
X(mem_retain, "cuMemRetainAllocationHandle", (CUmemGenericAllocationHandle *, void *)) \
X(mem_map, "cuMemMap", (CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long)) \
X(mem_unmap, "cuMemUnmap", (CUdeviceptr, size_t)) \
X(mem_set_access, "cuMemSetAccess", (CUdeviceptr, size_t, const CUmemAccessDesc *, size_t)) \
X(mempool_default, "cuDeviceGetDefaultMemPool", (CUmemoryPool *, CUdevice)) \
X(mempool_current, "cuDeviceGetMemPool", (CUmemoryPool *, CUdevice)) \
X(mempool_set_current, "cuDeviceSetMemPool", (CUdevice, CUmemoryPool)) \
X(mempool_create, "cuMemPoolCreate", (CUmemoryPool *, const CUmemPoolProps *)) \
X(mempool_destroy, "cuMemPoolDestroy", (CUmemoryPool)) \
X(mempool_trim, "cuMemPoolTrimTo", (CUmemoryPool, size_t)) \
X(mempool_attribute, "cuMemPoolGetAttribute", (CUmemoryPool, CUmemPool_attribute, void *)) \
X(mempool_set_attribute, "cuMemPoolSetAttribute", (CUmemoryPool, CUmemPool_attribute, void *)) \
X(mempool_set_access, "cuMemPoolSetAccess", (CUmemoryPool, const CUmemAccessDesc *, size_t)) \
X(graph_add_alloc, "cuGraphAddMemAllocNode", (CUgraphNode *, CUgraph, const CUgraphNode *, size_t, CUDA_MEM_ALLOC_NODE_PARAMS *)) \
X(graph_add_free, "cuGraphAddMemFreeNode", (CUgraphNode *, CUgraph, const CUgraphNode *, size_t, CUdeviceptr)) \
X(graph_upload, "cuGraphUpload", (CUgraphExec, CUstream)) \
X(graph_launch, "cuGraphLaunch", (CUgraphExec, CUstream)) \
X(graph_attribute, "cuDeviceGetGraphMemAttribute", (CUdevice, CUgraphMem_attribute, void *)) \
X(graph_trim, "cuDeviceGraphMemTrim", (CUdevice)) \
X(module_load, "cuModuleLoad", (CUmodule *, const char *)) \
X(module_load_data, "cuModuleLoadData", (CUmodule *, const void *)) \
X(module_load_data_ex, "cuModuleLoadDataEx", (CUmodule *, const void *, unsigned, CUjit_option *, void **)) \
X(module_load_fat, "cuModuleLoadFatBinary", (CUmodule *, const void *))
/* clang-format on */

struct driver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DRIVER_FIELD(field, symbol, parameters) CUresult(*field) parameters;
	DRIVER_FUNCTIONS(DRIVER_FIELD)
#undef DRIVER_FIELD
};

/*
 * Filled once by driver_load(). A function that the driver lacks returns
 * CUDA_ERROR_NOT_SUPPORTED.
 */
extern struct driver driver;

/* Loads the driver if nobody has. It starts nothing. False if there is none. */
bool driver_load(void);
bool driver_is_loaded(void);

/* Keeps the driver loaded for good. This erases the thread's dlerror(). */
void driver_pin(void);

/* "CUDA_ERROR_OUT_OF_MEMORY", for messages. */
const char *driver_error_name(CUresult result);

#define DRIVER_UUID_BYTES 48

/* "GPU-..." as nvidia-smi shows it, or an empty string. */
void driver_uuid(int device, char text[DRIVER_UUID_BYTES]);

/* An attribute's value, or 0 where the driver does not know it. */
int driver_attribute(int device, CUdevice_attribute attribute);
