/*
 * The simulated NVML, and what a context costs. Every call goes through
 * NVIDIA's own declarations, which checks the layouts and codes that the
 * simulator spells out for itself.
 */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

/* Monitoring tools still make calls that NVIDIA has deprecated. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define GIVES(call, error) assert_int_equal(call, NVML_ERROR_##error)
#define REFUSED(call) GIVES(call, NOT_SUPPORTED)

static nvmlDevice_t
open_card(unsigned index)
{
	nvmlDevice_t card;
	OK(nvmlInit_v2());
	OK(nvmlDeviceGetHandleByIndex_v2(index, &card));
	return card;
}

static void
it_sees_every_card_and_shares_their_uuids(void)
{
	setenv("SIMGPU_CARDS", "1G,2G", 1);
	nvmlDevice_t card = open_card(1);
	nvmlDevice_t same;
	char uuid[96];
	OK(nvmlDeviceGetUUID(card, uuid, sizeof(uuid)));
	OK(nvmlDeviceGetHandleByUUID(uuid, &same));
	assert_ptr_equal(same, card);

	setenv("CUDA_VISIBLE_DEVICES", uuid, 1);
	start("1G,2G");
	allocate(GIB + PAGE);
	unsigned count;
	OK(nvmlDeviceGetCount_v2(&count));
	assert_int_equal(count, 2);
	nvmlMemory_t memory;
	OK(nvmlDeviceGetMemoryInfo(card, &memory));
	assert_int_equal(memory.used, GIB + PAGE);
	assert_int_equal(memory.free, GIB - PAGE);

	nvmlMemory_v2_t newer = {0};
	GIVES(nvmlDeviceGetMemoryInfo_v2(card, &newer),
	      ARGUMENT_VERSION_MISMATCH);
	newer.version = nvmlMemory_v2;
	OK(nvmlDeviceGetMemoryInfo_v2(card, &newer));
	assert_int_equal(newer.total, 2 * GIB);
	assert_int_equal(newer.used, memory.used);
}

static int
attribute_of(CUdevice_attribute attribute, int device)
{
	int value;
	OK(cuDeviceGetAttribute(&value, attribute, device));
	return value;
}

static void
it_describes_a_card_as_the_driver_does(void)
{
	setenv("SIMGPU_DRIVER_VERSION", "12040", 1);
	start("1G,2G");
	nvmlDevice_t card = open_card(1);
	int version;
	OK(nvmlSystemGetCudaDriverVersion(&version));
	assert_int_equal(version, 12040);

	nvmlPciInfo_t pci;
	memset(&pci, 0xff, sizeof(pci));
	OK(nvmlDeviceGetPciInfo_v3(card, &pci));
	assert_int_equal(pci.bus,
			 attribute_of(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 1));
	char id[NVML_DEVICE_PCI_BUS_ID_BUFFER_SIZE];
	OK(cuDeviceGetPCIBusId(id, sizeof(id), 1));
	assert_string_equal(pci.busIdLegacy, id);
	snprintf(id, sizeof(id), NVML_DEVICE_PCI_BUS_ID_FMT,
		 NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(&pci));
	assert_string_equal(pci.busId, id);
	nvmlDevice_t same;
	OK(nvmlDeviceGetHandleByPciBusId_v2(pci.busId, &same));
	assert_ptr_equal(same, card);

	int major;
	int minor;
	OK(nvmlDeviceGetCudaComputeCapability(card, &major, &minor));
	assert_int_equal(
		major,
		attribute_of(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 1));
	assert_int_equal(
		minor,
		attribute_of(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 1));
	nvmlComputeMode_t mode = NVML_COMPUTEMODE_PROHIBITED;
	OK(nvmlDeviceGetComputeMode(card, &mode));
	assert_int_equal(mode, NVML_COMPUTEMODE_DEFAULT);
	assert_int_equal(attribute_of(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 1),
			 CU_COMPUTEMODE_DEFAULT);
}

static void
a_card_has_no_mig_or_nvlink(void)
{
	nvmlDevice_t card = open_card(0);
	unsigned number = 1;
	OK(nvmlDeviceIsMigDeviceHandle(card, &number));
	assert_false(number);
	number = 1;
	OK(nvmlDeviceGetMaxMigDeviceCount(card, &number));
	assert_int_equal(number, 0);
	nvmlDevice_t other;
	REFUSED(nvmlDeviceGetMigMode(card, &number, &number));
	REFUSED(nvmlDeviceGetMigDeviceHandleByIndex(card, 0, &other));
	REFUSED(nvmlDeviceGetDeviceHandleFromMigDeviceHandle(card, &other));
	REFUSED(nvmlDeviceGetGpuInstanceId(card, &number));
	REFUSED(nvmlDeviceGetComputeInstanceId(card, &number));

	nvmlFieldValue_t fields[] = {
		{.fieldId = NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX},
		{.fieldId = NVML_FI_DEV_NVLINK_LINK_COUNT, .value.uiVal = 1},
	};
	OK(nvmlDeviceGetFieldValues(card, 2, fields));
	REFUSED(fields[0].nvmlReturn);
	OK(fields[1].nvmlReturn);
	assert_int_equal(fields[1].valueType, NVML_VALUE_TYPE_UNSIGNED_INT);
	assert_int_equal(fields[1].value.uiVal, 0);
}

static void
no_reading_is_invented(void)
{
	nvmlDevice_t card = open_card(0);
	unsigned number = 0;
	REFUSED(nvmlDeviceGetClockInfo(card, NVML_CLOCK_SM, &number));
	REFUSED(nvmlDeviceGetMaxClockInfo(card, NVML_CLOCK_SM, &number));
	REFUSED(nvmlDeviceGetDecoderUtilization(card, &number, &number));
	REFUSED(nvmlDeviceGetEncoderUtilization(card, &number, &number));
	REFUSED(nvmlDeviceGetProcessUtilization(card, NULL, &number, 0));
	REFUSED(nvmlDeviceGetUtilizationRates(card, &(nvmlUtilization_t){0}));
	REFUSED(nvmlDeviceGetPcieThroughput(card, NVML_PCIE_UTIL_TX_BYTES,
					    &number));
	REFUSED(nvmlDeviceGetFanSpeed(card, &number));
	REFUSED(nvmlDeviceGetPerformanceState(card, &(nvmlPstates_t){0}));
	REFUSED(nvmlDeviceGetPowerManagementLimit(card, &number));
	REFUSED(nvmlDeviceGetPowerUsage(card, &number));
	REFUSED(nvmlDeviceGetTemperature(card, NVML_TEMPERATURE_GPU, &number));

	nvmlEnableState_t state;
	nvmlDriverModel_t model;
	char serial[NVML_DEVICE_SERIAL_BUFFER_SIZE];
	unsigned long long errors;
	REFUSED(nvmlDeviceGetBAR1MemoryInfo(card, &(nvmlBAR1Memory_t){0}));
	REFUSED(nvmlDeviceGetDisplayActive(card, &state));
	REFUSED(nvmlDeviceGetDisplayMode(card, &state));
	REFUSED(nvmlDeviceGetPersistenceMode(card, &state));
	REFUSED(nvmlDeviceGetDriverModel(card, &model, &model));
	REFUSED(nvmlDeviceGetSerial(card, serial, sizeof(serial)));
	REFUSED(nvmlDeviceGetTotalEccErrors(card,
					    NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
					    NVML_VOLATILE_ECC, &errors));

	/* An older toolkit's header lacks these. */
#ifdef nvmlTemperature_v1
	nvmlTemperature_t temperature = {.version = nvmlTemperature_v1};
	REFUSED(nvmlDeviceGetTemperatureV(card, &temperature));
	REFUSED(nvmlDeviceGetDriverModel_v2(card, &model, &model));
#endif
}

static void
misuse_is_reported_before_a_missing_feature(void)
{
	nvmlDevice_t card = open_card(0);
	unsigned number;
	int major;
	GIVES(nvmlDeviceGetFanSpeed((nvmlDevice_t){0}, &number),
	      INVALID_ARGUMENT);
	GIVES(nvmlDeviceGetPciInfo_v3(card, NULL), INVALID_ARGUMENT);
	GIVES(nvmlDeviceGetCudaComputeCapability(card, &major, NULL),
	      INVALID_ARGUMENT);
	GIVES(nvmlDeviceGetGraphicsRunningProcesses_v3(card, NULL, NULL),
	      INVALID_ARGUMENT);
	OK(nvmlShutdown());
	GIVES(nvmlDeviceGetFanSpeed(card, &number), UNINITIALIZED);
}

static void
a_job_is_listed_only_as_a_compute_process(void)
{
	start("1G");
	allocate(PAGE);
	nvmlDevice_t card = open_card(0);
	nvmlProcessInfo_v1_t oldest;
	nvmlProcessInfo_t process;
	unsigned count = 1;
	OK(nvmlDeviceGetComputeRunningProcesses(card, &count, &oldest));
	assert_int_equal(count, 1);
	assert_int_equal(oldest.usedGpuMemory, PAGE);
	OK(nvmlDeviceGetGraphicsRunningProcesses_v3(card, &count, &process));
	assert_int_equal(count, 0);
	count = 1;
	OK(nvmlDeviceGetMPSComputeRunningProcesses_v3(card, &count, &process));
	assert_int_equal(count, 0);
}

static void
use_and_find_self(void)
{
	start("1G");
	allocate(PAGE);
	nvmlDevice_t card = open_card(0);
	unsigned count = 0;
	nvmlProcessInfo_t process;
	GIVES(nvmlDeviceGetComputeRunningProcesses_v3(card, &count, NULL),
	      INSUFFICIENT_SIZE);
	assert_int_equal(count, 1);
	OK(nvmlDeviceGetComputeRunningProcesses_v3(card, &count, &process));
	assert_int_equal(process.pid, getpid());
	assert_int_equal(process.usedGpuMemory, 300 * MIB + PAGE);
}

static void
a_process_is_listed_with_its_context_while_it_lives(void)
{
	char folder[] = "/tmp/simgpu-XXXXXX";
	assert_non_null(mkdtemp(folder));
	setenv("SIMGPU_STATE", folder, 1);
	setenv("SIMGPU_CARDS", "1G", 1);
	setenv("SIMGPU_CONTEXT_BYTES", "300M", 1);
	/* NVML starts no CUDA, so a child still can. */
	nvmlDevice_t card = open_card(0);
	join(spawn(use_and_find_self));
	unsigned count = 0;
	OK(nvmlDeviceGetComputeRunningProcesses_v3(card, &count, NULL));
	assert_int_equal(count, 0);

	OK(chdir(folder));
	OK(unlink("simgpu-cards"));
	OK(rmdir(folder));
}

static void
a_context_needs_room_and_gives_it_back(void)
{
	setenv("SIMGPU_CONTEXT_BYTES", "600M", 1);
	start("1G");
	CUcontext second;
	assert_int_equal(simgpu_used_bytes(0), 600 * MIB);
	OK(cuDevicePrimaryCtxRelease(0));
	assert_int_equal(simgpu_used_bytes(0), 0);
	create(GIB / 2);
	FAILS(cuDevicePrimaryCtxRetain(&second, 0), OUT_OF_MEMORY);
}

static void
it_can_be_denied_while_cuda_works(void)
{
	setenv("SIMGPU_DENY", "nvml", 1);
	assert_int_not_equal(nvmlInit_v2(), 0);
	start("1G");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(it_sees_every_card_and_shares_their_uuids),
		ISOLATED(it_describes_a_card_as_the_driver_does),
		ISOLATED(a_card_has_no_mig_or_nvlink),
		ISOLATED(no_reading_is_invented),
		ISOLATED(misuse_is_reported_before_a_missing_feature),
		ISOLATED(a_job_is_listed_only_as_a_compute_process),
		ISOLATED(a_process_is_listed_with_its_context_while_it_lives),
		ISOLATED(a_context_needs_room_and_gives_it_back),
		ISOLATED(it_can_be_denied_while_cuda_works),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
