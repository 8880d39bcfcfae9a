#include "host_pages.h"

#include <signal.h>

#include "settings.h"

/* Older headers lack these attributes. */
#define NUMA_ID 134
#define MAPS_HOST_NUMA 141
#define MAPS_HOST 145

#define NUMA_VERSION 12020
#define NUMA_ATTRIBUTE_VERSION 12090
#define HOST_VERSION 13000

static bool
has_nodes(void)
{
	return settings.driver_version >= NUMA_VERSION &&
	       !(settings.denied & DENY_VMM) &&
	       !(settings.host_pages & HOST_PAGES_ABSENT);
}

static bool
has_plain_host(void)
{
	return has_nodes() && settings.driver_version >= HOST_VERSION &&
	       !(settings.host_pages & HOST_PAGES_NUMA);
}

bool
host_pages_attribute(int attribute, int *value)
{
	int version = settings.driver_version;
	if (attribute == NUMA_ID && version >= NUMA_VERSION)
		*value = -1;
	else if (attribute == MAPS_HOST_NUMA &&
		 version >= NUMA_ATTRIBUTE_VERSION)
		*value = has_nodes();
	else if (attribute == MAPS_HOST && version >= HOST_VERSION)
		*value = has_plain_host();
	else
		return false;
	return true;
}

CUresult
host_pages_check_location(const CUmemLocation *location)
{
	bool is_valid = location->type == CU_MEM_LOCATION_TYPE_HOST
				? has_plain_host()
				: has_nodes() && location->id == 0;
	return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult
host_pages_check_creation(const CUmemAllocationProp *properties)
{
	if (properties->location.type == CU_MEM_LOCATION_TYPE_HOST &&
	    properties->requestedHandleTypes)
		return CUDA_ERROR_INVALID_VALUE;
	if (settings.host_pages & HOST_PAGES_CRASH)
		raise(SIGSEGV);
	return settings.host_pages & HOST_PAGES_REFUSED
		       ? CUDA_ERROR_NOT_SUPPORTED
		       : CUDA_SUCCESS;
}
