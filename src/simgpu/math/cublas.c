/* cublas.c: the stand-in for cuBLAS. */
#include <stdarg.h>
#include <stdlib.h>

#include "operands.h"
#include "stand_in.h"

#define STATUS_NO_HOST_MEMORY 3
#define STATUS_EXECUTION_FAILED 13
#define STATUS_NOT_SUPPORTED 15

struct handle {
	void *stream;
	const void *workspace;
};

/* Each argument of a product is an integer or a pointer, and takes one word. */
static int
multiply(const char *name, const struct handle *handle, va_list arguments,
	 const int positions[3])
{
	const void *operands[4] = {[3] = handle->workspace};
	for (int position = 1, found = 0; found < 3; position++) {
		const void *word = va_arg(arguments, const void *);
		if (position == positions[found])
			operands[found++] = word;
	}
	return operands_touch(name, handle->stream, operands, 4)
		       ? 0
		       : STATUS_EXECUTION_FAILED;
}

#define MULTIPLIES(name, ...)                                                  \
	EXPORTED int name(const struct handle *handle, ...)                    \
	{                                                                      \
		va_list arguments;                                             \
		va_start(arguments, handle);                                   \
		int status = multiply(#name, handle, arguments,                \
				      (const int[]){__VA_ARGS__});             \
		va_end(arguments);                                             \
		return status;                                                 \
	}
#define PRODUCT(name, ...)                                                     \
	MULTIPLIES(cublas##name, __VA_ARGS__)                                  \
	MULTIPLIES(cublas##name##_64, __VA_ARGS__)
#define TYPED_PRODUCT(name, ...)                                               \
	PRODUCT(S##name, __VA_ARGS__)                                          \
	PRODUCT(D##name, __VA_ARGS__)                                          \
	PRODUCT(C##name, __VA_ARGS__) PRODUCT(Z##name, __VA_ARGS__)
#define ROUTINE(name) SUCCEEDS(cublas##name) SUCCEEDS(cublas##name##_64)
#define TYPED_ROUTINE(name)                                                    \
	ROUTINE(S##name) ROUTINE(D##name) ROUTINE(C##name) ROUTINE(Z##name)
#include "cublas.inc"

EXPORTED int
cublasCreate_v2(struct handle **handle)
{
	*handle = calloc(1, sizeof(**handle));
	return *handle ? 0 : STATUS_NO_HOST_MEMORY;
}

EXPORTED int
cublasDestroy_v2(struct handle *handle)
{
	free(handle);
	return 0;
}

/* As documented, a new stream brings back the default workspace. */
EXPORTED int
cublasSetStream_v2(struct handle *handle, void *stream)
{
	*handle = (struct handle){.stream = stream};
	return 0;
}

EXPORTED int
cublasGetStream_v2(const struct handle *handle, void **stream)
{
	*stream = handle->stream;
	return 0;
}

EXPORTED int
cublasSetWorkspace_v2(struct handle *handle, const void *workspace, size_t size)
{
	handle->workspace = size ? workspace : NULL;
	return 0;
}

EXPORTED int
cublasGetVersion_v2(const void *handle, int *version)
{
	(void)handle;
	*version = CUDA_MAJOR * 10000 + 900;
	return 0;
}
