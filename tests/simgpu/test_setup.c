/* Settings, lookups, controls, contexts and fork. */
#define __CUDA_API_VERSION_INTERNAL
#include "support.h"

#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "simgpu/newer_types.h"

/* Every row has the signature that NVIDIA gives that name at that version. */
#if CUDA_VERSION >= 13000
#if CUDA_VERSION < 13030
/* These rows are newer than the header, which cannot check them. */
typedef CUresult (*PFN_cuStreamBeginRecaptureToGraph_v13030)(
	CUstream, CUstreamCaptureMode, CUgraph, recapture_callback, void *);
typedef CUresult (*PFN_cuStreamBeginCaptureToCig_v13010)(
	CUstream, struct CUstreamCigCaptureParams_st *);
typedef CUresult (*PFN_cuStreamEndCaptureToCig_v13010)(CUstream);
typedef CUresult (*PFN_cuMulticastBindMem_v13010)(CUmemGenericAllocationHandle,
						  CUdevice, size_t,
						  CUmemGenericAllocationHandle,
						  size_t, size_t,
						  unsigned long long);
typedef CUresult (*PFN_cuMulticastBindAddr_v13010)(CUmemGenericAllocationHandle,
						   CUdevice, size_t,
						   CUdeviceptr, size_t,
						   unsigned long long);
#endif
#define ROW(form, name, suffix, since, rules, function, ...)                   \
	_Static_assert(__builtin_types_compatible_p(PFN_cu##name##_v##since,   \
						    CUresult(*)(__VA_ARGS__)), \
		       #name #suffix);
#include "simgpu/entry_points.inc"
#undef ROW
#endif

static void *
look_up(const char *name, int version, int flags)
{
	void *function;
	OK(cuGetProcAddress_v2(name, &function, version, (cuuint64_t)flags,
			       NULL));
	return function;
}

static void
check_export(const char *name, const char *symbol, int since,
	     const char *flavour)
{
	char per_thread[80];
	snprintf(per_thread, sizeof(per_thread), "%s%s", symbol, flavour);
	assert_non_null(dlsym(RTLD_DEFAULT, symbol));
	assert_ptr_equal(look_up(name, since, 0), dlsym(RTLD_DEFAULT, symbol));
	if (*flavour)
		assert_ptr_equal(look_up(name, since > 7000 ? since : 7000, 2),
				 dlsym(RTLD_DEFAULT, per_thread));
}

#define FLAVOUR_NOARG ""
#define FLAVOUR_PLAIN ""
#define FLAVOUR_PTSZ "_ptsz"
#define FLAVOUR_PTDS "_ptds"

static void
lookups_give_the_export_of_each_abi(void)
{
	setenv("SIMGPU_DRIVER_VERSION", "13030", 1);
#define ROW(form, name, suffix, since, ...)                                    \
	check_export("cu" #name, "cu" #name #suffix, since, FLAVOUR_##form);
#include "simgpu/entry_points.inc"
#undef ROW
	assert_ptr_equal(look_up("cuMemAlloc", 13000, 2), cuMemAlloc_v2);
	assert_null(look_up("", 0, 0));
	assert_null(look_up("cuMemAlloc_v2", 13000, 0));

	void *function;
	CUdriverProcAddressQueryResult status;
	OK(cuGetProcAddress_v2("cuMemCreate", &function, 10000, 0, &status));
	assert_int_equal(status, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
	FAILS(cuGetProcAddress_v2("cuInit", &function, 13040, 0, NULL),
	      INVALID_VALUE);
	const void *table;
	FAILS(cuGetExportTable(&table, &(CUuuid){{0}}), NOT_SUPPORTED);
}

static void
an_old_driver_hides_new_calls(void)
{
	setenv("SIMGPU_DRIVER_VERSION", "12040", 1);
	int version;
	OK(cuDriverGetVersion(&version));
	assert_int_equal(version, 12040);
	assert_null(look_up("cuCtxRecordEvent", 12040, 0));
	OK(cuInit(0));
	CUresult (*fence)(CUcontext, CUevent) =
		dlsym(RTLD_DEFAULT, "cuCtxRecordEvent");
	FAILS(fence(NULL, NULL), NOT_SUPPORTED);
}

static size_t
total_of(int device)
{
	size_t total;
	OK(cuDeviceTotalMem_v2(&total, device));
	return total;
}

static void
sizes_are_binary_and_cards_unlimited(void)
{
	int count;
	FAILS(cuDeviceGetCount(&count), NOT_INITIALIZED);
	start("1.5G, 80GiB,4096,512m,1G,1G,1G,1G,1G,1G,1G,1G,1G,1G,1G,1G,1G,2T");
	OK(cuDeviceGetCount(&count));
	assert_int_equal(count, 18);
	assert_int_equal(total_of(0), 1536 * MIB);
	assert_int_equal(total_of(1), 80 * GIB);
	assert_int_equal(total_of(2), 4096);
	assert_int_equal(total_of(3), 512 * MIB);
	assert_int_equal(total_of(17), 2048 * GIB);
}

static const char *const *bad_setting;

static void
refuse_bad_setting(void)
{
	setenv(bad_setting[0], bad_setting[1], 1);
	watch_stderr();
	CUresult result = cuInit(0);
	assert_stderr_has(bad_setting[0]);
	FAILS(result, INVALID_VALUE);
}

static void
bad_settings_are_explained(void)
{
	static const char *const cases[][2] = {
		{"SIMGPU_CARDS", "24X"},
		{"SIMGPU_CARDS", "1G,"},
		{"SIMGPU_CARDS", "0"},
		{"SIMGPU_CARDS", "-1G"},
		{"SIMGPU_CARDS", "99999999999999999999"},
		{"SIMGPU_DENY", "vmm,nothing"},
		{"SIMGPU_COSTS", "middle"},
		{"SIMGPU_DRIVER_VERSION", "12.4"},
		{"SIMGPU_FAIL", "cuMemCreat:1"},
		{"SIMGPU_FAIL", "cuMemCreate"},
		{"SIMGPU_MAX_RESERVATION", "big"},
		{"SIMGPU_NOT_READY", "often"},
		{"SIMGPU_SPILL", "some"},
		{"SIMGPU_VMM_WAITS", "2"},
		{"SIMGPU_STATE", "/dev/null/none"},
	};
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		bad_setting = cases[i];
		join(spawn(refuse_bad_setting));
	}
}

static int uuid_pipe[2];

static void
send_third_uuid(void)
{
	start("1G,2G,3G");
	CUuuid uuid;
	OK(cuDeviceGetUuid_v2(&uuid, 2));
	assert_int_equal(write(uuid_pipe[1], uuid.bytes, 4), 4);
}

static void
visible_devices_go_by_ordinal_or_uuid(void)
{
	unsigned char head[4];
	OK(pipe(uuid_pipe));
	join(spawn(send_third_uuid));
	assert_int_equal(read(uuid_pipe[0], head, 4), 4);
	char list[64];
	snprintf(list, sizeof(list), "GPU-%02x%02x%02x%02x,0,7,1", head[0],
		 head[1], head[2], head[3]);
	setenv("CUDA_VISIBLE_DEVICES", list, 1);
	start("1G,2G,3G");
	int count;
	OK(cuDeviceGetCount(&count));
	assert_int_equal(count, 2);
	assert_int_equal(total_of(0), 3 * GIB);
	assert_int_equal(total_of(1), GIB);
}

static void
an_empty_visible_list_means_no_device(void)
{
	setenv("CUDA_VISIBLE_DEVICES", "", 1);
	FAILS(cuInit(0), NO_DEVICE);
}

static void
the_nth_call_fails_once(void)
{
	setenv("SIMGPU_FAIL", "cuMemAlloc:2:999", 1);
	start("1G");
	CUdeviceptr address;
	OK(cuMemAlloc_v2(&address, PAGE));
	FAILS(cuMemAlloc_v2(&address, PAGE), UNKNOWN);
	simgpu_fail_call("cuMemAlloc", 2, CUDA_ERROR_OUT_OF_MEMORY);
	OK(cuMemAlloc_v2(&address, PAGE));
	FAILS(cuMemAlloc_v2(&address, PAGE), OUT_OF_MEMORY);
	OK(cuMemAlloc_v2(&address, PAGE));
	assert_int_equal(simgpu_call_count("cuMemAlloc"), 5);
	assert_int_equal(simgpu_memory_call_count(), 5);
	assert_int_equal(simgpu_wait_call_count(), 0);
	assert_int_equal(simgpu_used_bytes(0), 3 * PAGE);
	OK(cuMemFree_v2(address));
	assert_int_equal(simgpu_wait_call_count(), 1);
}

#define COUNTED_THREADS 100 /* More than have tables of their own. */
#define COUNTED_CALLS 2000

static pthread_barrier_t all_started;

static void *
count_failed_calls(void *failure_count)
{
	for (int i = 0, count; i < COUNTED_CALLS; i++) {
		if (cuDeviceGetCount(&count) != CUDA_SUCCESS)
			++*(_Atomic int *)failure_count;
		if (i == 0)
			pthread_barrier_wait(&all_started);
	}
	return NULL;
}

static void
counts_and_failures_are_exact_across_threads(void)
{
	start("1G");
	pthread_barrier_init(&all_started, NULL, COUNTED_THREADS);
	/* The second round takes over the tables of threads that have ended. */
	for (int round = 0; round < 2; round++) {
		uint64_t before = simgpu_call_count("cuDeviceGetCount");
		uint64_t calls = (uint64_t)COUNTED_THREADS * COUNTED_CALLS;
		simgpu_fail_call("cuDeviceGetCount", calls, CUDA_ERROR_UNKNOWN);
		_Atomic int failure_count = 0;
		pthread_t threads[COUNTED_THREADS];
		for (int i = 0; i < COUNTED_THREADS; i++)
			OK(pthread_create(&threads[i], NULL, count_failed_calls,
					  &failure_count));
		for (int i = 0; i < COUNTED_THREADS; i++)
			OK(pthread_join(threads[i], NULL));
		assert_int_equal(simgpu_call_count("cuDeviceGetCount") - before,
				 calls);
		assert_int_equal(failure_count, 1);
	}
}

static void
features_can_be_denied(void)
{
	setenv("SIMGPU_DENY", "vmm,pools,peer", 1);
	CUcontext first = start("1G,1G");
	int can;
	CUdeviceptr address;
	OK(cuDeviceGetAttribute(
		&can, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
		0));
	assert_false(can);
	OK(cuDeviceCanAccessPeer(&can, 0, 1));
	assert_false(can);
	FAILS(cuMemAddressReserve(&address, PAGE, 0, 0, 0), NOT_SUPPORTED);
	FAILS(cuMemAllocAsync(&address, PAGE, NULL), NOT_SUPPORTED);
	enter(1);
	FAILS(cuCtxEnablePeerAccess(first, 0), PEER_ACCESS_UNSUPPORTED);
}

static void
create_one_handle(void)
{
	start("1G");
	create(PAGE);
}

static void
stats_have_a_line_for_each_process(void)
{
	char path[] = "/tmp/simgpu-stats-XXXXXX";
	int file = mkstemp(path);
	setenv("SIMGPU_STATS", path, 1);
	join(spawn(create_one_handle));
	setenv("SIMGPU_COSTS", "high", 1);
	join(spawn(create_one_handle));
	unlink(path);
	char text[2048] = "";
	assert_true(read(file, text, sizeof(text) - 1) > 0);
	char *rest = text;
	const char *low = strsep(&rest, "\n");
	assert_non_null(strstr(low, "\"modelled_ns\":29000,"));
	assert_non_null(strstr(low, "\"peak_used_bytes\":2097152}"));
	assert_non_null(strstr(low, "\"cuMemCreate\":1"));
	assert_true(rest && strstr(rest, "\"modelled_ns\":193000,"));
}

/* Checks the modelled time since the last check. */
static void
assert_took_about(uint64_t wanted_us, uint64_t tolerance_percent)
{
	static uint64_t seen_ns;
	uint64_t taken_ns = simgpu_modelled_ns() - seen_ns;
	seen_ns += taken_ns;
	assert_in_range(taken_ns, wanted_us * 10 * (100 - tolerance_percent),
			wanted_us * 10 * (100 + tolerance_percent));
}

static void
measured_costs_reproduce_the_published_times(void)
{
	/* Medians for one buffer, from the source in docs/simulator.md. */
	static const struct {
		size_t size;
		uint64_t vmm_alloc_us, vmm_free_us, alloc_us, free_us;
	} buffers[] = {
		{2 * MIB, 158, 58, 223, 75},
		{128 * MIB, 185, 118, 286, 152},
		{GIB, 223, 456, 388, 481},
		{4 * GIB, 305, 1547, 631, 1600},
	};
	setenv("SIMGPU_COSTS", "measured", 1);
	start("4G");
	CUdeviceptr address = reserve(4 * GIB);
	for (size_t i = 0; i < sizeof(buffers) / sizeof(buffers[0]); i++) {
		size_t size = buffers[i].size;
		CUmemGenericAllocationHandle handle = create(size);
		map(address, size, handle);
		assert_took_about(buffers[i].vmm_alloc_us, 10);
		OK(cuMemUnmap(address, size));
		OK(cuMemRelease(handle));
		assert_took_about(buffers[i].vmm_free_us, 10);

		CUdeviceptr block = allocate(size);
		assert_took_about(buffers[i].alloc_us, 15);
		OK(cuMemFree_v2(block));
		assert_took_about(buffers[i].free_us, 15);
	}

	/* The source did not time this call, so it costs what it always does.
	 */
	size_t bytes;
	OK(cuMemGetInfo_v2(&bytes, &bytes));
	assert_took_about(6, 0);
}

static void
use_driver_in_child(void)
{
	CUcontext context;
	CUdeviceptr address;
	FAILS(cuInit(0), NOT_INITIALIZED);
	FAILS(cuCtxGetCurrent(&context), NOT_INITIALIZED);
	FAILS(cuMemAlloc_v2(&address, 1), NOT_INITIALIZED);
	FAILS(simgpu_set_pace(NULL, SIMGPU_HELD), NOT_INITIALIZED);
}

static void
a_forked_child_is_refused(void)
{
	start("1G");
	join(spawn(use_driver_in_child));
	allocate(1);
}

static void
a_reset_frees_only_what_the_context_owns(void)
{
	CUcontext context = start("1G");
	unsigned long long old_id;
	unsigned long long new_id;
	OK(cuCtxGetId(context, &old_id));
	CUdeviceptr block = allocate(PAGE);
	allocate(100);
	CUstream stream = new_stream(0, SIMGPU_HELD);
	OK(cuMemsetD8Async(block, 1, 1, stream));
	CUevent event = record(stream);
	CUdeviceptr mapped = reserve(PAGE);
	map(mapped, PAGE, create(PAGE));
	OK(cuMemsetD8_v2(mapped, 7, 1));
	CUdeviceptr pooled;
	OK(cuMemAllocAsync(&pooled, 32 * MIB, NULL));

	OK(cuDevicePrimaryCtxReset_v2(0));
	assert_int_equal(simgpu_used_bytes(0), PAGE + 32 * MIB);
	FAILS(cuMemAlloc_v2(&block, 1), CONTEXT_IS_DESTROYED);
	assert_ptr_equal(enter(0), context);
	OK(cuCtxGetId(context, &new_id));
	assert_int_not_equal(new_id, old_id);
	FAILS(cuMemFree_v2(block), INVALID_VALUE);
	FAILS(cuStreamQuery(stream), INVALID_HANDLE);
	FAILS(cuStreamGetCtx(stream, &context), INVALID_HANDLE);
	FAILS(cuEventQuery(event), INVALID_HANDLE);
	assert_int_equal(peek(mapped), 7);
	OK(cuMemFree_v2(pooled));
}

static void
the_last_release_resets(void)
{
	start("1G");
	enter(0);
	allocate(PAGE);
	OK(cuDevicePrimaryCtxRelease_v2(0));
	assert_int_equal(simgpu_used_bytes(0), PAGE);
	OK(cuDevicePrimaryCtxRelease(0));
	assert_int_equal(simgpu_used_bytes(0), 0);
	FAILS(cuDevicePrimaryCtxRelease(0), INVALID_CONTEXT);
}

static void
created_contexts_stack_and_end(void)
{
	CUcontext primary = start("1G,1G");
	CUcontext own;
	CUcontext current;
	OK(cuCtxCreate_v2(&own, 0, 1));
	allocate(PAGE);
	assert_int_equal(simgpu_used_bytes(1), PAGE);
	OK(cuCtxDestroy_v2(own));
	assert_int_equal(simgpu_used_bytes(1), 0);
	OK(cuCtxGetCurrent(&current));
	assert_ptr_equal(current, primary);
	FAILS(cuCtxPushCurrent_v2(own), INVALID_CONTEXT);
	FAILS(cuCtxDestroy_v2(primary), INVALID_CONTEXT);
	OK(cuCtxPopCurrent_v2(NULL));
	size_t bytes;
	FAILS(cuMemGetInfo_v2(&bytes, &bytes), INVALID_CONTEXT);
	create(PAGE);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(lookups_give_the_export_of_each_abi),
		ISOLATED(an_old_driver_hides_new_calls),
		ISOLATED(sizes_are_binary_and_cards_unlimited),
		ISOLATED(bad_settings_are_explained),
		ISOLATED(visible_devices_go_by_ordinal_or_uuid),
		ISOLATED(an_empty_visible_list_means_no_device),
		ISOLATED(the_nth_call_fails_once),
		ISOLATED(counts_and_failures_are_exact_across_threads),
		ISOLATED(features_can_be_denied),
		ISOLATED(stats_have_a_line_for_each_process),
		ISOLATED(measured_costs_reproduce_the_published_times),
		ISOLATED(a_forked_child_is_refused),
		ISOLATED(a_reset_frees_only_what_the_context_owns),
		ISOLATED(the_last_release_resets),
		ISOLATED(created_contexts_stack_and_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
