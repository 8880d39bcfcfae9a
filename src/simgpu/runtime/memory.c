/* memory.c: allocation of every kind, pools, pointers and IPC. */
#include <string.h>

#include "runtime.h"

/* Empty requests succeed with NULL, and never reach the driver. */
static int
give_nothing(void **pointer)
{
	if (!pointer)
		return cudaErrorInvalidValue;
	*pointer = NULL;
	return cudaSuccess;
}

API(cudaMalloc, NEEDS_CONTEXT, (void **, pointer), (size_t, size))
{
	return size ? cu->MemAlloc_v2((CUdeviceptr *)pointer, size)
		    : give_nothing(pointer);
}

API(cudaFree, NEEDS_CONTEXT, (void *, pointer))
{
	return pointer ? cu->MemFree_v2(address_of(pointer)) : cudaSuccess;
}

API(cudaMemGetInfo, NEEDS_CONTEXT, (size_t *, free_bytes),
    (size_t *, total_bytes))
{
	return cu->MemGetInfo_v2(free_bytes, total_bytes);
}

static int
alloc_pitched(const struct driver *cu, void **pointer, size_t *pitch,
	      size_t width, size_t height)
{
	if (!pitch)
		return cudaErrorInvalidValue;
	*pitch = 0;
	return width && height ? cu->MemAllocPitch_v2((CUdeviceptr *)pointer,
						      pitch, width, height, 4)
			       : give_nothing(pointer);
}

API(cudaMallocPitch, NEEDS_CONTEXT, (void **, pointer), (size_t *, pitch),
    (size_t, width), (size_t, height))
{
	return alloc_pitched(cu, pointer, pitch, width, height);
}

API(cudaMalloc3D, NEEDS_CONTEXT, (struct cudaPitchedPtr *, block),
    (struct cudaExtent, extent))
{
	size_t rows;
	if (!block ||
	    __builtin_mul_overflow(extent.height, extent.depth, &rows))
		return cudaErrorInvalidValue;
	block->xsize = extent.width;
	block->ysize = extent.height;
	return alloc_pitched(cu, &block->ptr, &block->pitch, extent.width,
			     rows);
}

API(cudaMallocManaged, NEEDS_CONTEXT, (void **, pointer), (size_t, size),
    (unsigned, flags))
{
	return cu->MemAllocManaged((CUdeviceptr *)pointer, size, flags);
}

API(cudaMallocHost, NEEDS_CONTEXT, (void **, pointer), (size_t, size))
{
	return size ? cu->MemHostAlloc(pointer, size, 0)
		    : give_nothing(pointer);
}

API(cudaHostAlloc, NEEDS_CONTEXT, (void **, pointer), (size_t, size),
    (unsigned, flags))
{
	return size ? cu->MemHostAlloc(pointer, size, flags)
		    : give_nothing(pointer);
}

API(cudaFreeHost, NEEDS_CONTEXT, (void *, pointer))
{
	return pointer ? cu->MemFreeHost(pointer) : cudaSuccess;
}

API(cudaHostRegister, NEEDS_CONTEXT, (void *, pointer), (size_t, size),
    (unsigned, flags))
{
	return cu->MemHostRegister_v2(pointer, size, flags);
}

API(cudaHostUnregister, NEEDS_CONTEXT, (void *, pointer))
{
	return cu->MemHostUnregister(pointer);
}

API(cudaHostGetDevicePointer, NEEDS_CONTEXT, (void **, answer),
    (void *, pointer), (unsigned, flags))
{
	return cu->MemHostGetDevicePointer_v2((CUdeviceptr *)answer, pointer,
					      flags);
}

EXPORTED struct cudaChannelFormatDesc
cudaCreateChannelDesc(int x, int y, int z, int w, enum cudaChannelFormatKind f)
{
	return (struct cudaChannelFormatDesc){x, y, z, w, f};
}

static int
describe_array(const struct cudaChannelFormatDesc *channels,
	       struct cudaExtent extent, unsigned flags,
	       CUDA_ARRAY3D_DESCRIPTOR *shape)
{
	static const CUarray_format formats[][3] = {
		[cudaChannelFormatKindSigned] = {CU_AD_FORMAT_SIGNED_INT8,
						 CU_AD_FORMAT_SIGNED_INT16,
						 CU_AD_FORMAT_SIGNED_INT32},
		[cudaChannelFormatKindUnsigned] = {CU_AD_FORMAT_UNSIGNED_INT8,
						   CU_AD_FORMAT_UNSIGNED_INT16,
						   CU_AD_FORMAT_UNSIGNED_INT32},
		[cudaChannelFormatKindFloat] = {0, CU_AD_FORMAT_HALF,
						CU_AD_FORMAT_FLOAT},
	};
	if (!channels)
		return cudaErrorInvalidValue;
	int bits = channels->x;
	if ((size_t)channels->f >= LENGTH(formats) ||
	    (bits != 8 && bits != 16 && bits != 32))
		return cudaErrorInvalidChannelDescriptor;
	*shape = (CUDA_ARRAY3D_DESCRIPTOR){
		.Width = extent.width,
		.Height = extent.height,
		.Depth = extent.depth,
		.Format = formats[channels->f][bits / 16],
		.NumChannels =
			1U + !!channels->y + !!channels->z + !!channels->w,
		.Flags = flags,
	};
	return cudaSuccess;
}

API(cudaMalloc3DArray, NEEDS_CONTEXT, (cudaArray_t *, array),
    (const struct cudaChannelFormatDesc *, channels),
    (struct cudaExtent, extent), (unsigned, flags))
{
	CUDA_ARRAY3D_DESCRIPTOR shape;
	TRY(describe_array(channels, extent, flags, &shape));
	return cu->Array3DCreate_v2((CUarray *)array, &shape);
}

API(cudaMallocArray, NEEDS_CONTEXT, (cudaArray_t *, array),
    (const struct cudaChannelFormatDesc *, channels), (size_t, width),
    (size_t, height), (unsigned, flags))
{
	struct cudaExtent extent = {width, height, 0};
	return body_cudaMalloc3DArray(cu, array, channels, extent, flags);
}

API(cudaMallocMipmappedArray, NEEDS_CONTEXT, (cudaMipmappedArray_t *, array),
    (const struct cudaChannelFormatDesc *, channels),
    (struct cudaExtent, extent), (unsigned, levels), (unsigned, flags))
{
	CUDA_ARRAY3D_DESCRIPTOR shape;
	TRY(describe_array(channels, extent, flags, &shape));
	return cu->MipmappedArrayCreate((CUmipmappedArray *)array, &shape,
					levels);
}

API(cudaFreeArray, NEEDS_CONTEXT, (cudaArray_t, array))
{
	return array ? cu->ArrayDestroy((CUarray)array) : cudaSuccess;
}

API(cudaFreeMipmappedArray, NEEDS_CONTEXT, (cudaMipmappedArray_t, array))
{
	return array ? cu->MipmappedArrayDestroy((CUmipmappedArray)array)
		     : cudaSuccess;
}

STREAM_API(cudaMallocAsync, _ptsz, NEEDS_CONTEXT, (void **, pointer),
	   (size_t, size), (cudaStream_t, stream))
{
	return size ? cu->MemAllocAsync((CUdeviceptr *)pointer, size, stream)
		    : give_nothing(pointer);
}

STREAM_API(cudaMallocFromPoolAsync, _ptsz, NEEDS_CONTEXT, (void **, pointer),
	   (size_t, size), (cudaMemPool_t, pool), (cudaStream_t, stream))
{
	return size ? cu->MemAllocFromPoolAsync((CUdeviceptr *)pointer, size,
						pool, stream)
		    : give_nothing(pointer);
}

STREAM_API(cudaFreeAsync, _ptsz, NEEDS_CONTEXT, (void *, pointer),
	   (cudaStream_t, stream))
{
	return pointer ? cu->MemFreeAsync(address_of(pointer), stream)
		       : cudaSuccess;
}

/* The runtime's structures for pools are laid out as the driver's are. */
_Static_assert(sizeof(struct cudaMemPoolProps) == sizeof(CUmemPoolProps),
	       "pool properties");
_Static_assert(sizeof(struct cudaMemAccessDesc) == sizeof(CUmemAccessDesc),
	       "access descriptions");

API(cudaMemPoolCreate, NEEDS_CONTEXT, (cudaMemPool_t *, pool),
    (const struct cudaMemPoolProps *, properties))
{
	return cu->MemPoolCreate(pool, (const CUmemPoolProps *)properties);
}

API(cudaMemPoolDestroy, NEEDS_CONTEXT, (cudaMemPool_t, pool))
{
	return cu->MemPoolDestroy(pool);
}

API(cudaMemPoolTrimTo, NEEDS_CONTEXT, (cudaMemPool_t, pool),
    (size_t, keep_bytes))
{
	return cu->MemPoolTrimTo(pool, keep_bytes);
}

API(cudaMemPoolGetAttribute, NEEDS_CONTEXT, (cudaMemPool_t, pool),
    (enum cudaMemPoolAttr, attribute), (void *, value))
{
	return cu->MemPoolGetAttribute(pool, (CUmemPool_attribute)attribute,
				       value);
}

API(cudaMemPoolSetAttribute, NEEDS_CONTEXT, (cudaMemPool_t, pool),
    (enum cudaMemPoolAttr, attribute), (void *, value))
{
	return cu->MemPoolSetAttribute(pool, (CUmemPool_attribute)attribute,
				       value);
}

API(cudaMemPoolGetAccess, NEEDS_CONTEXT, (enum cudaMemAccessFlags *, flags),
    (cudaMemPool_t, pool), (struct cudaMemLocation *, location))
{
	return cu->MemPoolGetAccess((CUmemAccess_flags *)flags, pool,
				    (CUmemLocation *)location);
}

API(cudaMemPoolSetAccess, NEEDS_CONTEXT, (cudaMemPool_t, pool),
    (const struct cudaMemAccessDesc *, wanted), (size_t, count))
{
	return cu->MemPoolSetAccess(pool, (const CUmemAccessDesc *)wanted,
				    count);
}

API(cudaDeviceGetDefaultMemPool, NEEDS_CONTEXT, (cudaMemPool_t *, pool),
    (int, device))
{
	return cu->DeviceGetDefaultMemPool(pool, device);
}

API(cudaDeviceGetMemPool, NEEDS_CONTEXT, (cudaMemPool_t *, pool), (int, device))
{
	return cu->DeviceGetMemPool(pool, device);
}

API(cudaDeviceSetMemPool, NEEDS_CONTEXT, (int, device), (cudaMemPool_t, pool))
{
	return cu->DeviceSetMemPool(device, pool);
}

API(cudaPointerGetAttributes, NEEDS_DRIVER,
    (struct cudaPointerAttributes *, answer), (const void *, pointer))
{
	if (!answer)
		return cudaErrorInvalidValue;
	memset(answer, 0, sizeof(*answer));
	unsigned type = 0;
	unsigned managed = 0;
	CUpointer_attribute attributes[] = {
		CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
		CU_POINTER_ATTRIBUTE_IS_MANAGED,
		CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
		CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
		CU_POINTER_ATTRIBUTE_HOST_POINTER,
	};
	void *values[] = {&type, &managed, &answer->device,
			  &answer->devicePointer, &answer->hostPointer};
	TRY(cu->PointerGetAttributes(LENGTH(values), attributes, values,
				     address_of(pointer)));
	if (managed)
		answer->type = cudaMemoryTypeManaged;
	else if (type == CU_MEMORYTYPE_DEVICE)
		answer->type = cudaMemoryTypeDevice;
	else if (type == CU_MEMORYTYPE_HOST)
		answer->type = cudaMemoryTypeHost;
	else
		answer->hostPointer = (void *)pointer;
	return cudaSuccess;
}

API(cudaIpcGetMemHandle, NEEDS_CONTEXT, (cudaIpcMemHandle_t *, handle),
    (void *, pointer))
{
	return cu->IpcGetMemHandle((CUipcMemHandle *)handle,
				   address_of(pointer));
}

API(cudaIpcOpenMemHandle, NEEDS_CONTEXT, (void **, pointer),
    (cudaIpcMemHandle_t, handle), (unsigned, flags))
{
	CUipcMemHandle copy;
	memcpy(&copy, &handle, sizeof(copy));
	return cu->IpcOpenMemHandle_v2((CUdeviceptr *)pointer, copy, flags);
}

API(cudaIpcCloseMemHandle, NEEDS_CONTEXT, (void *, pointer))
{
	return cu->IpcCloseMemHandle(address_of(pointer));
}
