/* Multicast objects: who waits for whom, and what a binding keeps. */
#include "support.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define BY_FILE CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

static CUmemGenericAllocationHandle team;
static CUmemGenericAllocationHandle page;
static atomic_int returned_count;

static void
make_team(unsigned handle_types)
{
	CUmulticastObjectProp properties = {.numDevices = 2,
					    .handleTypes = handle_types};
	start("1G,1G,1G");
	OK(cuMulticastGetGranularity(&properties.size, &properties,
				     CU_MULTICAST_GRANULARITY_MINIMUM));
	OK(cuMulticastCreate(&team, &properties));
	OK(cuMulticastAddDevice(team, 0));
	page = create(PAGE);
}

static void *
map_team(void *unused)
{
	map(reserve(PAGE), PAGE, team);
	returned_count++;
	return unused;
}

static void *
bind_page(void *unused)
{
	OK(cuMulticastBindMem(team, 0, page, 0, PAGE, 0));
	returned_count++;
	return unused;
}

static void
map_and_bind_wait_for_every_device(void)
{
	make_team(0);
	pthread_t threads[2];
	OK(pthread_create(&threads[0], NULL, map_team, NULL));
	OK(pthread_create(&threads[1], NULL, bind_page, NULL));
	while (!simgpu_call_count("cuMemMap") ||
	       !simgpu_call_count("cuMulticastBindMem"))
		sched_yield();
	for (int i = 0; i < 100; i++) {
		FAILS(cuMulticastAddDevice(team, 0), INVALID_VALUE);
		sched_yield();
	}
	assert_int_equal(returned_count, 0);
	OK(cuMulticastAddDevice(team, 1));
	OK(pthread_join(threads[0], NULL));
	OK(pthread_join(threads[1], NULL));
	FAILS(cuMulticastAddDevice(team, 2), INVALID_VALUE);
}

static void
a_binding_keeps_its_memory(void)
{
	make_team(0);
	OK(cuMulticastAddDevice(team, 1));
	FAILS(cuMulticastBindMem(team, PAGE, page, 0, PAGE, 0), INVALID_VALUE);
	bind_page(NULL);
	OK(cuMemRelease(page));
	assert_int_equal(simgpu_used_bytes(0), PAGE);
	OK(cuMulticastUnbind(team, 0, 0, PAGE));
	assert_int_equal(simgpu_used_bytes(0), 0);

	CUdeviceptr address = reserve(PAGE);
	page = create(PAGE);
	map(address, PAGE, page);
	OK(cuMulticastBindAddr(team, 0, address, PAGE, 0));
	OK(cuMemUnmap(address, PAGE));
	OK(cuMemRelease(page));
	assert_int_equal(simgpu_used_bytes(0), PAGE);
	OK(cuMemRelease(team));
	assert_int_equal(simgpu_used_bytes(0), 0);
}

static void
a_device_can_join_through_an_export(void)
{
	make_team(BY_FILE);
	int file;
	CUmemGenericAllocationHandle imported;
	OK(cuMemExportToShareableHandle(&file, team, BY_FILE, 0));
	OK(cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)file,
					  BY_FILE));
	OK(cuMulticastAddDevice(imported, 1));
	map_team(NULL);
	FAILS(cuMulticastBindMem(team, 0, page, 0, PAGE, 0), INVALID_VALUE);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(map_and_bind_wait_for_every_device),
		ISOLATED(a_binding_keeps_its_memory),
		ISOLATED(a_device_can_join_through_an_export),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
