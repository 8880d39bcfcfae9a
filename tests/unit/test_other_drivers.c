/*
 * What a real driver may do and the simulated one never does. Each test puts
 * a function of its own in the library's table of driver calls.
 */
#include "unit.h"

#include <stdlib.h>

#include "common/config.h"
#include "device/setup.h"
#include "log/log.h"
#include "routes/routes.h"
#include "simgpu/simgpu.h"

static char folder[] = "/tmp/vrampool-drivers-XXXXXX";
static struct driver simulated;
static CUcontext contexts[3];

static CUstream
stream_on(int ordinal)
{
	CUstream stream;
	assert_int_equal(cuCtxSetCurrent(contexts[ordinal]), CUDA_SUCCESS);
	assert_int_equal(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING),
			 CUDA_SUCCESS);
	return stream;
}

static CUdeviceptr
take_on(CUstream stream, uint64_t size_bytes)
{
	CUdeviceptr address;
	assert_int_equal(route_mem_alloc_async(&address, size_bytes, stream),
			 CUDA_SUCCESS);
	return address;
}

/* The library takes any later use of the handle for a new stream's. */
static CUresult
destroy_and_reuse_handle(CUstream stream)
{
	(void)stream;
	return CUDA_SUCCESS;
}

static void
a_reused_stream_handle_inherits_no_pending_block(void **state)
{
	(void)state;
	static const uint64_t sizes[] = {3000, 8 * MIB};
	driver.stream_destroy = destroy_and_reuse_handle;
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		CUstream stream = stream_on(0);
		simgpu_set_pace(stream, SIMGPU_HELD);
		CUdeviceptr block = take_on(stream, sizes[i]);
		assert_int_equal(cuMemsetD8Async(block, 1, 1, stream),
				 CUDA_SUCCESS);
		assert_int_equal(route_mem_free_async(block, stream),
				 CUDA_SUCCESS);
		assert_int_equal(route_stream_destroy(stream), CUDA_SUCCESS);
		assert_int_not_equal(take_on(stream, sizes[i]), block);
	}
}

static CUresult
context_of_second_card(CUstream stream, CUcontext *context)
{
	(void)stream;
	*context = contexts[1];
	return CUDA_SUCCESS;
}

static void
a_reused_stream_handle_may_be_on_another_card(void **state)
{
	(void)state;
	driver.stream_destroy = destroy_and_reuse_handle;
	CUstream stream = stream_on(0);
	take_on(stream, 8 * MIB);
	assert_int_equal(route_stream_destroy(stream), CUDA_SUCCESS);

	driver.stream_context = context_of_second_card;
	take_on(stream, 8 * MIB);
	assert_int_equal(simgpu_used_bytes(1), 8 * MIB);
}

static CUresult
alloc_with_wide_pitch(CUdeviceptr *address, size_t *pitch_bytes,
		      size_t width_bytes, size_t height, unsigned element_bytes)
{
	return cuMemAllocPitch(address, pitch_bytes,
			       round_up(width_bytes, 4 * KIB), height,
			       element_bytes);
}

static void
a_wide_pitch_is_charged_and_cannot_break_the_cap(void **state)
{
	(void)state;
	struct device *device;
	assert_int_equal(cuCtxSetCurrent(contexts[2]), CUDA_SUCCESS);
	assert_int_equal(device_get(2, &device), CUDA_SUCCESS);
	device->budget.cap_bytes = 48 * MIB;
	driver.mem_alloc_pitch = alloc_with_wide_pitch;

	CUdeviceptr address;
	size_t pitch_bytes;
	for (int i = 0; i < 2; i++) {
		assert_int_equal(route_mem_alloc_pitch(&address, &pitch_bytes,
						       512, 8192, 4),
				 i ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS);
		assert_int_equal(device->budget.charged_bytes, 32 * MIB);
		assert_int_equal(simgpu_used_bytes(2), 32 * MIB);
	}
}

static int
restore_driver(void **state)
{
	(void)state;
	driver = simulated;
	return 0;
}

static int
start(void **state)
{
	(void)state;
	static struct identity identity;
	setenv("SIMGPU_CARDS", "1G,1G,1G", 1);
	if (!mkdtemp(folder) || cuInit(0) || !driver_load())
		return -1;
	simulated = driver;
	options_set_defaults(&settings);
	settings.backing = BACKING_VMM;
	snprintf(settings.state_dir, sizeof(settings.state_dir), "%s", folder);
	snprintf(settings.log, sizeof(settings.log), "%s/log.jsonl", folder);
	log_open(&identity);
	for (int i = 0; i < 3; i++)
		if (cuDevicePrimaryCtxRetain(&contexts[i], i))
			return -1;
	return 0;
}

static int
stop(void **state)
{
	(void)state;
	return remove_folder(folder);
}

#define TEST(name) cmocka_unit_test_teardown(name, restore_driver)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_reused_stream_handle_inherits_no_pending_block),
		TEST(a_reused_stream_handle_may_be_on_another_card),
		TEST(a_wide_pitch_is_charged_and_cannot_break_the_cap),
	};
	return cmocka_run_group_tests(tests, start, stop);
}
