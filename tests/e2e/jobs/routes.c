/* Every way of finding a driver function leads to the hooks. POOL_LIMIT=1G. */
#include <dlfcn.h>
#include <string.h>

#include "job.h"

#define PER_THREAD CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM

static CUresult (*get_v1)(const char *, void **, int, cuuint64_t);
static CUresult (*get_v2)(const char *, void **, int, cuuint64_t,
			  CUdriverProcAddressQueryResult *);

static void *
open_driver(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	CHECK(driver);
	return driver;
}

static void
expect_capped(void *function)
{
	CUresult (*alloc)(CUdeviceptr *, size_t) = function;
	CUdeviceptr block;
	CHECK(alloc);
	OK(cudaFree(NULL));
	EQUAL(alloc(&block, 2 * GIB), CUDA_ERROR_OUT_OF_MEMORY);
	OK(alloc(&block, 2 * MIB));
	EQUAL(job_stats(0).live_bytes, 2 * MIB);
	OK(cuMemFree(block));
}

static bool
is_ours(void *function)
{
	Dl_info info;
	return dladdr(function, &info) && strstr(info.dli_fname, "libvrampool");
}

JOB(dlsym_leads_to_the_hooks)
{
	expect_capped(dlsym(open_driver(), "cuMemAlloc_v2"));
	expect_capped(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"));
	expect_capped(dlsym(RTLD_NEXT, "cuMemAlloc_v2"));
	CHECK(!dlerror());
	CHECK(!is_ours(dlsym(open_driver(), "cuDeviceGetName")));
	CHECK(!dlsym(open_driver(), "cuMemAlloc_v9") && dlerror());
}

JOB(get_proc_address_leads_to_the_hooks)
{
	get_v1 = dlsym(open_driver(), "cuGetProcAddress");
	get_v2 = dlsym(open_driver(), "cuGetProcAddress_v2");
	OK(get_v2("cuGetProcAddress", (void **)&get_v1, 11030, 0, NULL));
	OK(get_v1("cuGetProcAddress", (void **)&get_v2, 12000, 0));

	const int versions[] = {3020, 11030, 12000, CUDA_VERSION};
	for (int i = 0; i < 8; i++) {
		void *function;
		cuuint64_t flags = i % 2 ? PER_THREAD : 0;
		OK(get_v1("cuMemAlloc", &function, versions[i / 2], flags));
		expect_capped(function);
		OK(get_v2("cuMemAlloc", &function, versions[i / 2], flags,
			  NULL));
		expect_capped(function);
	}

	void *function;
	CUdriverProcAddressQueryResult status;
	OK(get_v2("cuNoSuchCall", &function, 12000, 0, &status));
	CHECK(!function && status == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
	EQUAL(get_v2("cuMemAlloc", &function, 99000, 0, &status),
	      CUDA_ERROR_INVALID_VALUE);
}

JOB(each_abi_gets_its_own_hook)
{
	static const struct {
		const char *name;
		const char *symbol;
		int version;
		int flags;
	} rows[] = {
#define LEGACY 0
#define HOOK(name, suffix, version, flavour, ...)                              \
	{#name, #name #suffix, version, flavour},
#define RETRIED HOOK
#include "intercept/hooks.def"
#include "intercept/retried.def"
	};
	int version;
	int found_count = 0;
	OK(cuInit(0));
	OK(cuDriverGetVersion(&version));
	get_v2 = dlsym(open_driver(), "cuGetProcAddress_v2");
	for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++) {
		void *function;
		if (rows[i].version > version ||
		    !dlsym(open_driver(), rows[i].symbol))
			continue;
		OK(get_v2(rows[i].name, &function, rows[i].version,
			  (cuuint64_t)rows[i].flags, NULL));
		found_count++;
		CHECK(is_ours(function));
		CHECK(function == dlsym(open_driver(), rows[i].symbol));
	}
	/* The simulator lacks some. */
	COMPARE(found_count, >, 120);
}

JOB(stream_zero_is_the_threads_own_in_that_flavour)
{
	CUresult (*alloc)(CUdeviceptr *, size_t, CUstream) =
		dlsym(open_driver(), "cuMemAllocAsync_ptsz");
	CUresult (*free_async)(CUdeviceptr, CUstream) =
		dlsym(open_driver(), "cuMemFreeAsync_ptsz");
	OK(cudaFree(NULL));
	OK(simgpu_set_pace(cudaStreamPerThread, SIMGPU_HELD));
	CUdeviceptr block;
	EQUAL(alloc(&block, 2 * GIB, NULL), CUDA_ERROR_OUT_OF_MEMORY);
	OK(alloc(&block, 8 * MIB, NULL));
	job_write((void *)block, 8 * MIB, 1, cudaStreamPerThread);
	OK(free_async(block, NULL));
	CHECK(job_malloc_on(8 * MIB, cudaStreamPerThread) == (void *)block);
}

JOB(a_pending_dlerror_survives_the_hooks)
{
	OK(cuInit(0));
	CUcontext context;
	OK(cuDevicePrimaryCtxRetain(&context, 0));
	OK(cuCtxSetCurrent(context));
	OK(cudaSetDevice(0));
	CHECK(!dlopen("libno-such-library.so", RTLD_NOW));
	OK(cudaFree(job_malloc(5 * MIB)));
	CHECK(dlerror());
}

JOB(nothing_is_hooked)
{
	CHECK(!is_ours(dlsym(open_driver(), "cuMemAlloc_v2")));
	job_malloc(2 * GIB);
}

JOB(load_a_library_first)
{
	CHECK(dlopen(job_argument, RTLD_NOW));
	job_malloc(MIB);
}

JOB(load_a_library_later)
{
	job_malloc(MIB);
	CHECK(dlopen(job_argument, RTLD_NOW));
	job_rendezvous("loaded");
}
