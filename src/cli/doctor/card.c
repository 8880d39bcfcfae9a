#include "cli/doctor/card.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "base/host_location.h"

#define QUOTE(text) #text
#define FIRST_FENCE_VERSION 12050
#define FIRST_DEPENDENT_LAUNCH_VERSION 11080
#define FIRST_DEPENDENT_LAUNCH_MAJOR 9

struct card card;

static CUresult
not_supported(void)
{
	return CUDA_ERROR_NOT_SUPPORTED;
}

static void
bind(void *field, void *library, const char *name)
{
	void *function = dlsym(library, name);
	if (!function)
		function = (void *)not_supported;
	memcpy(field, &function, sizeof(function));
}

static bool
load_driver(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	if (!library)
		return false;
#define BIND(name) bind(&card.name, library, QUOTE(name));
	CARD_FUNCTIONS(BIND)
#undef BIND
	bind(&card.record_context, library, "cuCtxRecordEvent");
	bind(&card.get_uuid, library, "cuDeviceGetUuid_v2");
	card.set_pace = dlsym(library, "simgpu_set_pace");
	card.modelled_ns = dlsym(library, "simgpu_modelled_ns");
	return true;
}

const char *
card_error_name(CUresult result)
{
	const char *name = NULL;
	card.cuGetErrorName(result, &name);
	return name ? name : "an unknown error";
}

CUmemAllocationProp
card_page_properties(void)
{
	return (CUmemAllocationProp){
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE,
			     .id = card.ordinal},
	};
}

static int
attribute_on(int ordinal, int which)
{
	int value = 0;
	card.cuDeviceGetAttribute(&value, (CUdevice_attribute)which, ordinal);
	return value;
}

static int
attribute(CUdevice_attribute which)
{
	return attribute_on(card.ordinal, (int)which);
}

static unsigned
find_other_card(int count)
{
	card.other_ordinal = -1;
	for (int other = 0; other < count; other++) {
		if (other == card.ordinal)
			continue;
		int can_access = 0;
		card.other_ordinal = other;
		card.cuDeviceCanAccessPeer(&can_access, other, card.ordinal);
		if (can_access)
			return FEATURE_SECOND_CARD | FEATURE_PEER;
	}
	return card.other_ordinal >= 0 ? FEATURE_SECOND_CARD : 0;
}

CUmemAllocationProp
card_host_page_properties(void)
{
	struct host_location host = host_location_of(
		card.ordinal, card.facts.driver_version, attribute_on);
	return (CUmemAllocationProp){
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.location = {.type = (CUmemLocationType)host.type,
			     .id = host.id},
	};
}

static unsigned
find_page_features(void)
{
	CUmemAllocationProp properties = card_page_properties();
	size_t page_bytes;
	if (!attribute(
		    CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) ||
	    card.cuMemGetAllocationGranularity(
		    &page_bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM))
		return 0;
	card.facts.page_bytes = page_bytes;

	unsigned features = FEATURE_VMM;
	if (attribute(
		    CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))
		features |= FEATURE_EXPORT;
	if (attribute(
		    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED))
		features |= FEATURE_RDMA;
	if (card_host_page_properties().location.type)
		features |= FEATURE_HOST_PAGES;
	return features;
}

static void
read_facts(int count)
{
	struct card_facts *facts = &card.facts;
	size_t total_bytes = 0;
	card.cuDeviceTotalMem(&total_bytes, card.ordinal);
	card.cuDeviceGetName(facts->name, sizeof(facts->name) - 1,
			     card.ordinal);
	card.cuDriverGetVersion(&facts->driver_version);
	CUuuid uuid;
	if (card.get_uuid(&uuid, card.ordinal) == CUDA_SUCCESS)
		uuid_format(uuid.bytes, facts->uuid);
	facts->total_bytes = total_bytes;
	facts->major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
	facts->minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
	facts->is_simulated = card.set_pace && card.modelled_ns;
	facts->is_known = true;

	facts->features = find_page_features() | find_other_card(count);
	if (attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED))
		facts->features |= FEATURE_POOLS;
	if (facts->driver_version >= FIRST_FENCE_VERSION)
		facts->features |= FEATURE_FENCE;
	if (facts->driver_version >= FIRST_DEPENDENT_LAUNCH_VERSION &&
	    facts->major >= FIRST_DEPENDENT_LAUNCH_MAJOR)
		facts->features |= FEATURE_DEPENDENT_LAUNCH;
	if (!facts->is_simulated)
		facts->features |= FEATURE_KERNELS;
}

const char *
card_open(int ordinal)
{
	if (!load_driver())
		return "there is no NVIDIA driver (libcuda.so.1)";
	card.ordinal = ordinal;
	int count = 0;
	CUresult result = card.cuInit(0);
	if (result == CUDA_SUCCESS)
		result = card.cuDeviceGetCount(&count);
	if (result == CUDA_SUCCESS)
		result = card.cuDevicePrimaryCtxRetain(&card.context, ordinal);
	if (result == CUDA_SUCCESS)
		result = card.cuCtxSetCurrent(card.context);
	if (result == CUDA_SUCCESS) {
		read_facts(count);
		return NULL;
	}

	static char reason[128];
	snprintf(reason, sizeof(reason), "device %d cannot be used (%s)",
		 ordinal, card_error_name(result));
	return reason;
}
