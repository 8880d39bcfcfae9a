/*
 * Times driver calls that the simulator refuses at once, by each way that one
 * can reach the gate. It needs the simulated GPU.
 */
#include <algorithm>
#include <cstdint>
#include <cuda.h>
#include <dlfcn.h>

#include "support.h"

constexpr int BATCH_COUNT = 300;
constexpr int CALL_COUNT = 20000;

using function = CUresult(intptr_t, intptr_t, intptr_t, intptr_t, intptr_t,
			  intptr_t, intptr_t, intptr_t, intptr_t, intptr_t,
			  intptr_t, intptr_t);

/* In the fastest batch, since other work can only slow one down. */
static double
call_ns(void *address)
{
	if (!address)
		fail("gate", "the driver lacks a function");
	auto *call = (function *)address;
	uint64_t least_ns = UINT64_MAX;
	for (int batch = 0; batch < BATCH_COUNT; batch++) {
		uint64_t began_ns = thread_cpu_ns();
		for (int i = 0; i < CALL_COUNT; i++)
			if (call(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0) !=
			    CUDA_ERROR_NOT_SUPPORTED)
				fail("gate", "a call was not refused");
		least_ns = std::min(least_ns, thread_cpu_ns() - began_ns);
	}
	return double(least_ns) / CALL_COUNT;
}

int
main()
{
	start();
	if (!is_simulated())
		fail("gate", "this needs the simulated GPU");
	pin_to_cpu(0);
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	const char *name = "cuTensorMapEncodeTiled";
	void *found = dlsym(driver, name);
	/* This is what the loader gives a program that is linked to it. */
	void *exported = dlvsym(RTLD_DEFAULT, name, "VRAMPOOL_UNVERSIONED");
	finish({
		{"lookup_ns", call_ns(found)},
		{"linked_ns", call_ns(exported ? exported : found)},
		{"hook_ns", call_ns(dlsym(driver, "cuLinkAddData_v2"))},
	});
}
