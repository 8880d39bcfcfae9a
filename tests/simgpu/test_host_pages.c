/* Handles of host memory, on each kind of driver. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define MAPS_HOST_NUMA 141
#define MAPS_HOST 145
#define HOST CU_MEM_LOCATION_TYPE_HOST
#define NUMA CU_MEM_LOCATION_TYPE_HOST_NUMA

static CUmemGenericAllocationHandle handle;

static CUresult
create_at(CUmemLocationType type, int id, CUmemAllocationHandleType exports)
{
	CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
					  .requestedHandleTypes = exports,
					  .location = {.type = type, .id = id}};
	return cuMemCreate(&handle, PAGE, &properties, 0);
}

static int
attribute(int which)
{
	int value;
	OK(cuDeviceGetAttribute(&value, (CUdevice_attribute)which, 0));
	return value;
}

static CUdeviceptr
start_with_a_page(const char *kind)
{
	setenv("SIMGPU_HOST_PAGES", kind, 1);
	start("1G");
	OK(create_at(NUMA, 0, 0));
	CUdeviceptr address = reserve(PAGE);
	map(address, PAGE, handle);
	return address;
}

static void
they_report_as_host_memory_and_kernels_reach_them(void)
{
	CUdeviceptr address = start_with_a_page("");
	assert_int_equal(simgpu_used_bytes(0), 0);
	unsigned type;
	OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
				 address));
	assert_int_equal(type, CU_MEMORYTYPE_HOST);
	OK(launch(kernel(SIMGPU_WRITE), NULL, address, 16, 5));
	assert_int_equal(peek(address), 5);

	assert_true(attribute(MAPS_HOST) && attribute(MAPS_HOST_NUMA));
	OK(create_at(HOST, 7, 0));
	FAILS(create_at(HOST, 0, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
	      INVALID_VALUE);
	FAILS(create_at(NUMA, attribute(CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID), 0),
	      INVALID_VALUE);
}

static void
some_drivers_need_a_node(void)
{
	start_with_a_page("numa");
	assert_true(!attribute(MAPS_HOST) && attribute(MAPS_HOST_NUMA));
	FAILS(create_at(HOST, 0, 0), INVALID_VALUE);
}

static void
some_have_none(void)
{
	setenv("SIMGPU_HOST_PAGES", "absent", 1);
	start("1G");
	assert_false(attribute(MAPS_HOST) || attribute(MAPS_HOST_NUMA));
	FAILS(create_at(NUMA, 0, 0), INVALID_VALUE);
}

static void
some_advertise_and_refuse_them(void)
{
	setenv("SIMGPU_HOST_PAGES", "refused", 1);
	start("1G");
	assert_true(attribute(MAPS_HOST));
	FAILS(create_at(HOST, 0, 0), NOT_SUPPORTED);
}

static void
kernels_may_fault_where_copies_work(void)
{
	CUdeviceptr address = start_with_a_page("unreachable");
	OK(cuMemsetD8(address, 3, 16));
	assert_int_equal(peek(address), 3);
	watch_stderr();
	CUresult launched = launch(kernel(SIMGPU_WRITE), NULL, address, 16, 5);
	FAILS(launched ? launched : cuCtxSynchronize(), ILLEGAL_ADDRESS);
	assert_stderr_has("no access");
}

static void
creating_one_may_crash(void)
{
	pid_t child = fork();
	if (child == 0) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){0});
		signal(SIGSEGV, SIG_DFL);
		start_with_a_page("crash");
		_exit(0);
	}
	int status;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(they_report_as_host_memory_and_kernels_reach_them),
		ISOLATED(some_drivers_need_a_node),
		ISOLATED(some_have_none),
		ISOLATED(some_advertise_and_refuse_them),
		ISOLATED(kernels_may_fault_where_copies_work),
		ISOLATED(creating_one_may_crash),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
