#include "cli/doctor/copy_kernel.h"

#include "cli/doctor/kernels.h"

#define KERNEL_BLOCKS 64
#define KERNEL_THREADS 256
#define SIMULATORS_KERNEL "simgpu_copy" /* SIMGPU_COPY */

static void
launch(CUfunction kernel, bool is_dependent, CUstream stream, void **parameters)
{
	CUlaunchAttribute overlap = {
		.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
		.value.programmaticStreamSerializationAllowed = 1,
	};
	CUlaunchConfig config = {
		KERNEL_BLOCKS, 1,        1, KERNEL_THREADS, 1, 1, 0,
		stream,        &overlap, 1};
	if (is_dependent)
		MUST(cuLaunchKernelEx, &config, kernel, parameters, NULL);
	else
		MUST(cuLaunchKernel, kernel, KERNEL_BLOCKS, 1, 1,
		     KERNEL_THREADS, 1, 1, 0, stream, parameters, NULL);
}

/* The simulator runs no PTX, but has a test kernel that does the same. */
CUfunction
copy_kernel_load(bool is_dependent)
{
	static CUfunction kernels[2];
	CUfunction *kernel = &kernels[is_dependent];
	if (*kernel)
		return *kernel;
	CUmodule module = NULL;
	MUST(cuModuleLoadData, &module,
	     is_dependent ? DEPENDENT_COPY_PTX : SLOW_COPY_PTX);
	MUST(cuModuleGetFunction, kernel, module,
	     card.facts.is_simulated ? SIMULATORS_KERNEL : "slow_copy");
	/* A first launch may load code, and wait for the device. */
	uint64_t zero = 0;
	launch(*kernel, false, NULL, (void *[]){&zero, &zero, &zero, &zero});
	WAIT_FOR_CONTEXT();
	return *kernel;
}

void
copy_kernel_launch(bool is_dependent, CUstream stream, CUdeviceptr to,
		   CUdeviceptr from, uint64_t size_bytes, uint64_t delay_ns)
{
	launch(copy_kernel_load(is_dependent), is_dependent, stream,
	       (void *[]){&to, &from, &size_bytes, &delay_ns});
}
