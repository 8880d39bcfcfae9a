/* errors.c: the thread's last error, and what errors are called. */
#include "runtime.h"

#define ERROR(driver, runtime, description)                                    \
	_Static_assert((int)(driver) == (int)(runtime), #runtime);
#include "../errors.inc"
#undef ERROR

static const struct error {
	cudaError_t code;
	const char *name;
	const char *description;
} errors[] = {
	{cudaErrorInsufficientDriver, "cudaErrorInsufficientDriver",
	 "no usable libcuda.so.1 was found"},
	{cudaErrorInvalidConfiguration, "cudaErrorInvalidConfiguration",
	 "invalid launch configuration"},
	{cudaErrorMissingConfiguration, "cudaErrorMissingConfiguration",
	 "the launch has no configuration"},
	{cudaErrorInvalidMemcpyDirection, "cudaErrorInvalidMemcpyDirection",
	 "invalid copy direction"},
	{cudaErrorInvalidChannelDescriptor, "cudaErrorInvalidChannelDescriptor",
	 "invalid channel descriptor"},
	{cudaErrorInvalidDeviceFunction, "cudaErrorInvalidDeviceFunction",
	 "invalid device function"},
#define ERROR(driver, runtime, description) {runtime, #runtime, description},
#include "../errors.inc"
#undef ERROR
};

static _Thread_local cudaError_t last_error;

void
runtime_keep_error(cudaError_t error)
{
	last_error = error;
}

EXPORTED cudaError_t
cudaPeekAtLastError(void)
{
	return last_error;
}

EXPORTED cudaError_t
cudaGetLastError(void)
{
	cudaError_t error = last_error;
	last_error = cudaSuccess;
	return error;
}

static const struct error *
find(cudaError_t code)
{
	static const struct error unknown = {cudaErrorUnknown,
					     "unrecognized error code",
					     "unrecognized error code"};
	for (size_t i = 0; i < LENGTH(errors); i++) {
		if (errors[i].code == code)
			return &errors[i];
	}
	return &unknown;
}

EXPORTED const char *
cudaGetErrorName(cudaError_t error)
{
	return find(error)->name;
}

EXPORTED const char *
cudaGetErrorString(cudaError_t error)
{
	return find(error)->description;
}
