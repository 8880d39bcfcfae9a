/* cublas.c: the stand-in for cuBLAS. */
#include "stand_in.h"

#define STATUS_NOT_SUPPORTED 15

#define ROUTINE(name) SUCCEEDS(cublas##name) SUCCEEDS(cublas##name##_64)
#define TYPED_ROUTINE(name)                                                    \
	ROUTINE(S##name) ROUTINE(D##name) ROUTINE(C##name) ROUTINE(Z##name)
#include "cublas.inc"

EXPORTED int
cublasGetVersion_v2(const void *handle, int *version)
{
	(void)handle;
	*version = CUDA_MAJOR * 10000 + 900;
	return 0;
}
