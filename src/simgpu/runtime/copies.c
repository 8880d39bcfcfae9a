/* copies.c: copies and fills. */
#include "runtime.h"

STREAM_API(cudaMemcpy, _ptds, NEEDS_CONTEXT, (void *, to), (const void *, from),
	   (size_t, size), (enum cudaMemcpyKind, kind))
{
	switch (kind) {
	case cudaMemcpyHostToDevice:
		return cu->MemcpyHtoD_v2(address_of(to), from, size);
	case cudaMemcpyDeviceToHost:
		return cu->MemcpyDtoH_v2(to, address_of(from), size);
	case cudaMemcpyDeviceToDevice:
		return cu->MemcpyDtoD_v2(address_of(to), address_of(from),
					 size);
	case cudaMemcpyHostToHost:
	case cudaMemcpyDefault:
		return cu->Memcpy(address_of(to), address_of(from), size);
	default:
		return cudaErrorInvalidMemcpyDirection;
	}
}

STREAM_API(cudaMemcpyAsync, _ptsz, NEEDS_CONTEXT, (void *, to),
	   (const void *, from), (size_t, size), (enum cudaMemcpyKind, kind),
	   (cudaStream_t, stream))
{
	switch (kind) {
	case cudaMemcpyHostToDevice:
		return cu->MemcpyHtoDAsync_v2(address_of(to), from, size,
					      stream);
	case cudaMemcpyDeviceToHost:
		return cu->MemcpyDtoHAsync_v2(to, address_of(from), size,
					      stream);
	case cudaMemcpyDeviceToDevice:
		return cu->MemcpyDtoDAsync_v2(address_of(to), address_of(from),
					      size, stream);
	case cudaMemcpyHostToHost:
	case cudaMemcpyDefault:
		return cu->MemcpyAsync(address_of(to), address_of(from), size,
				       stream);
	default:
		return cudaErrorInvalidMemcpyDirection;
	}
}

API(cudaMemcpyPeer, NEEDS_CONTEXT, (void *, to), (int, to_device),
    (const void *, from), (int, from_device), (size_t, size))
{
	CUcontext to_context;
	CUcontext from_context;
	TRY(runtime_primary_context(to_device, &to_context));
	TRY(runtime_primary_context(from_device, &from_context));
	return cu->MemcpyPeer(address_of(to), to_context, address_of(from),
			      from_context, size);
}

API(cudaMemcpyPeerAsync, NEEDS_CONTEXT, (void *, to), (int, to_device),
    (const void *, from), (int, from_device), (size_t, size),
    (cudaStream_t, stream))
{
	CUcontext to_context;
	CUcontext from_context;
	TRY(runtime_primary_context(to_device, &to_context));
	TRY(runtime_primary_context(from_device, &from_context));
	return cu->MemcpyPeerAsync(address_of(to), to_context, address_of(from),
				   from_context, size, stream);
}

static CUDA_MEMCPY2D
describe_2d(void *to, size_t to_pitch, const void *from, size_t from_pitch,
	    size_t width, size_t height)
{
	return (CUDA_MEMCPY2D){
		.dstMemoryType = CU_MEMORYTYPE_UNIFIED,
		.dstDevice = address_of(to),
		.dstPitch = to_pitch,
		.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
		.srcDevice = address_of(from),
		.srcPitch = from_pitch,
		.WidthInBytes = width,
		.Height = height,
	};
}

STREAM_API(cudaMemcpy2D, _ptds, NEEDS_CONTEXT, (void *, to), (size_t, to_pitch),
	   (const void *, from), (size_t, from_pitch), (size_t, width),
	   (size_t, height), (enum cudaMemcpyKind, kind))
{
	CUDA_MEMCPY2D copy =
		describe_2d(to, to_pitch, from, from_pitch, width, height);
	return kind > cudaMemcpyDefault ? cudaErrorInvalidMemcpyDirection
					: cu->Memcpy2D_v2(&copy);
}

STREAM_API(cudaMemcpy2DAsync, _ptsz, NEEDS_CONTEXT, (void *, to),
	   (size_t, to_pitch), (const void *, from), (size_t, from_pitch),
	   (size_t, width), (size_t, height), (enum cudaMemcpyKind, kind),
	   (cudaStream_t, stream))
{
	CUDA_MEMCPY2D copy =
		describe_2d(to, to_pitch, from, from_pitch, width, height);
	return kind > cudaMemcpyDefault ? cudaErrorInvalidMemcpyDirection
					: cu->Memcpy2DAsync_v2(&copy, stream);
}

STREAM_API(cudaMemset, _ptds, NEEDS_CONTEXT, (void *, to), (int, value),
	   (size_t, size))
{
	return cu->MemsetD8_v2(address_of(to), (unsigned char)value, size);
}

STREAM_API(cudaMemsetAsync, _ptsz, NEEDS_CONTEXT, (void *, to), (int, value),
	   (size_t, size), (cudaStream_t, stream))
{
	return cu->MemsetD8Async(address_of(to), (unsigned char)value, size,
				 stream);
}

STREAM_API(cudaMemset2D, _ptds, NEEDS_CONTEXT, (void *, to), (size_t, pitch),
	   (int, value), (size_t, width), (size_t, height))
{
	return cu->MemsetD2D8_v2(address_of(to), pitch, (unsigned char)value,
				 width, height);
}

STREAM_API(cudaMemset2DAsync, _ptsz, NEEDS_CONTEXT, (void *, to),
	   (size_t, pitch), (int, value), (size_t, width), (size_t, height),
	   (cudaStream_t, stream))
{
	return cu->MemsetD2D8Async(address_of(to), pitch, (unsigned char)value,
				   width, height, stream);
}
