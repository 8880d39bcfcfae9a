/* Whether NVIDIA's own libraries come through the pool's hooks. */
#include <dlfcn.h>
#include <string.h>

#include "base/elf.h"
#include "cli/doctor/fixture.h"
#include "cli/util/cudart.h"

/* cudaDeviceProp differs by release, but starts alike in all of them. */
union properties {
	struct cudaDeviceProp known;
	char room[8192];
};

static struct cudart cudart;
static char skip_reason[256];

/* The runtime's own handle, or NULL. */
static void *
open_runtime(void)
{
	static void *library;
	if (library || *skip_reason)
		return library;
	Dl_info info;
	if (cudart_open(&cudart, NULL, skip_reason, sizeof(skip_reason)) &&
	    cudart.cudaSetDevice(card.ordinal) == cudaSuccess &&
	    dladdr((void *)cudart.cudaGetErrorName, &info))
		library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	return library;
}

static enum verdict
skip_without_runtime(void)
{
	return conclude(VERDICT_SKIPPED,
			"needs a CUDA runtime that suits the driver");
}

static bool
is_ours(void *function)
{
	Dl_info info;
	Dl_info own;
	return dladdr(function, &info) &&
	       dladdr(fixture_pool_function("vrampool_version"), &own) &&
	       info.dli_fbase == own.dli_fbase;
}

/* Called by its handle, as a static runtime is: our export plays no part. */
enum verdict
hooks_runtime_allocates(void)
{
	if (!open_runtime())
		return skip_without_runtime();
	void *block;
	uint64_t before = fixture_pool_stats().allocations;
	if (cudart.cudaMalloc(&block, 4 * MIB) != cudaSuccess)
		return conclude(VERDICT_SKIPPED, "cudaMalloc failed");
	uint64_t after = fixture_pool_stats().allocations;
	cudart.cudaFree(block);
	return after > before
		       ? VERDICT_PASSED
		       : conclude(
				 VERDICT_FAILED,
				 "cudaMalloc bypassed the driver hook, so a static runtime is not capped");
}

enum verdict
hooks_runtime_properties(void)
{
	void *library = open_runtime();
	if (!library)
		return skip_without_runtime();
	cudaError_t (*get)(union properties *, int) =
		dlsym(library, "cudaGetDeviceProperties_v2");
	if (!get)
		get = dlsym(library, "cudaGetDeviceProperties");
	union properties properties;
	if (!get || get(&properties, card.ordinal) != cudaSuccess)
		return conclude(VERDICT_SKIPPED,
				"cudaGetDeviceProperties failed");
	if (properties.known.totalGlobalMem > CHECKS_CAP_BYTES)
		return conclude(
			VERDICT_FAILED, "they show %s under a cap of %s",
			units_bytes(properties.known.totalGlobalMem).text,
			units_bytes(CHECKS_CAP_BYTES).text);
	return VERDICT_PASSED;
}

enum verdict
hooks_runtime_entry_point(void)
{
	void *library = open_runtime();
	if (!library)
		return skip_without_runtime();
	cudaError_t (*get)(const char *, void **, unsigned, unsigned long long,
			   void *) =
		dlsym(library, "cudaGetDriverEntryPointByVersion");
	void *function = NULL;
	if (!get ||
	    get("cuMemCreate", &function, 12000, 0, NULL) != cudaSuccess ||
	    !function)
		return conclude(VERDICT_SKIPPED,
				"the runtime gives no entry point by version");
	return is_ours(function)
		       ? VERDICT_PASSED
		       : conclude(
				 VERDICT_FAILED,
				 "it gives the driver's cuMemCreate, so expandable segments are not capped");
}

enum verdict
hooks_runtime_zero_size(void)
{
	if (!open_runtime())
		return skip_without_runtime();
	void *block = &block;
	cudaError_t error = cudart.cudaMalloc(&block, 0);
	return conclude(VERDICT_NOTED, "cudaMalloc gives %s and %s pointer",
			cudart.cudaGetErrorName(error),
			block ? "a non-null" : "a null");
}

/* The pool copes with either answer, since it reads the driver's own tables. */
enum verdict
hooks_driver_lookup(void)
{
	CUresult (*look_up)(const char *, void **, int, cuuint64_t) =
		elf_symbol("libcuda.so.1", "cuGetProcAddress");
	void *function = NULL;
	if (!look_up ||
	    look_up("cuMemAlloc", &function, 3020, 0) != CUDA_SUCCESS)
		return conclude(VERDICT_SKIPPED, "cuGetProcAddress failed");
	return is_ours(function)
		       ? conclude(VERDICT_LENIENT,
				  "its cuGetProcAddress gives our export")
		       : VERDICT_PASSED;
}

static uint64_t
card_free_bytes(void)
{
	CUresult (*unhooked)(size_t *, size_t *) =
		elf_symbol("libcuda.so.1", "cuMemGetInfo_v2");
	size_t free_bytes = 0;
	size_t total_bytes;
	if (!unhooked)
		fail_check("the driver has no cuMemGetInfo");
	expect_result(unhooked(&free_bytes, &total_bytes), CUDA_SUCCESS,
		      "cuMemGetInfo");
	return free_bytes;
}

enum verdict
hooks_untracked_memory(void)
{
	if (card.facts.is_simulated)
		return conclude(VERDICT_SKIPPED,
				"NVIDIA's cuBLAS needs a real card");
	void *library = dlopen("libcublas.so.13", RTLD_LAZY);
	if (!library)
		library = dlopen("libcublas.so.12", RTLD_LAZY);
	int (*create)(void **) =
		library ? dlsym(library, "cublasCreate_v2") : NULL;
	if (!create)
		return conclude(VERDICT_SKIPPED,
				"needs cuBLAS on the loader's path");

	uint64_t free_bytes = card_free_bytes();
	uint64_t held_bytes = fixture_pool_stats().held_bytes;
	void *handle;
	int status = create(&handle);
	if (status != 0)
		return conclude(VERDICT_SKIPPED, "cublasCreate gave %d",
				status);
	uint64_t taken_bytes = sub_saturating(free_bytes, card_free_bytes());
	uint64_t seen_bytes =
		sub_saturating(fixture_pool_stats().held_bytes, held_bytes);
	return conclude(
		VERDICT_NOTED,
		"during cublasCreate the card lost %s, and the pool counted %s",
		units_bytes(taken_bytes).text, units_bytes(seen_bytes).text);
}
