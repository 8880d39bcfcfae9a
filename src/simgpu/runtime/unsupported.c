/*
 * unsupported.c: calls that the frameworks link to, and so must exist, but that
 * the simulated GPU refuses. None reads its arguments.
 */
#include "runtime.h"

#define REFUSES(name)                                                          \
	EXPORTED cudaError_t refuse_##name(void) __asm__(#name);               \
	cudaError_t refuse_##name(void)                                        \
	{                                                                      \
		return runtime_finish(cudaErrorNotSupported);                  \
	}

REFUSES(cudaGetSymbolAddress)
REFUSES(cudaGraphAddEmptyNode)
REFUSES(cudaGraphAddNode)
REFUSES(cudaGraphConditionalHandleCreate)
REFUSES(cudaGraphNodeGetDependencies)
REFUSES(cudaGraphNodeGetType)
REFUSES(cudaGraphRetainUserObject)
REFUSES(cudaKernelSetAttributeForDevice)
REFUSES(cudaLibraryGetKernelCount)
REFUSES(cudaLibraryGetManaged)
REFUSES(cudaLibraryGetUnifiedFunction)
REFUSES(cudaMemcpyToSymbol)
REFUSES(cudaProfilerStart)
REFUSES(cudaProfilerStop)
REFUSES(cudaStreamAddCallback)
REFUSES(cudaStreamUpdateCaptureDependencies)
REFUSES(cudaUserObjectCreate)
REFUSES(cudaUserObjectRelease)

#if CUDART_VERSION < 12080
REFUSES(cudaLibraryGetGlobal)
REFUSES(cudaLibraryGetKernel)
REFUSES(cudaLibraryLoadData)
REFUSES(cudaLibraryLoadFromFile)
REFUSES(cudaLibraryUnload)
#endif
