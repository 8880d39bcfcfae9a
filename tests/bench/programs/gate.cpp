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

/*
 * Other work slows a batch down, and a virtual machine's CPU clock now and then
 * misses part of one. So this takes the batch that a tenth of them beat.
 */
static double
call_ns(void *address)
{
	if (!address)
		fail("gate", "the driver lacks a function");
	auto *call = (function *)address;
	std::vector<uint64_t> times_ns(BATCH_COUNT);
	for (uint64_t &time_ns : times_ns) {
		uint64_t began_ns = thread_cpu_ns();
		for (int i = 0; i < CALL_COUNT; i++)
			if (call(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0) !=
			    CUDA_ERROR_NOT_SUPPORTED)
				fail("gate", "a call was not refused");
		time_ns = thread_cpu_ns() - began_ns;
	}
	std::ranges::sort(times_ns);
	return double(times_ns[BATCH_COUNT / 10]) / CALL_COUNT;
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
