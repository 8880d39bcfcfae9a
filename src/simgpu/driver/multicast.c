/* multicast.c: the calls on multicast objects. vmm.c maps and shares them. */
#include "device.h"
#include "settings.h"
#include "team.h"
#include "vmm.h"

static CUresult
check_properties(const void *answer, const CUmulticastObjectProp *properties)
{
	if (settings.denied & DENY_PEER)
		return CUDA_ERROR_NOT_SUPPORTED;
	return answer && properties && properties->numDevices &&
			       !properties->flags
		       ? CUDA_SUCCESS
		       : CUDA_ERROR_INVALID_VALUE;
}

CUresult
multicast_get_granularity(size_t *granularity,
			  const CUmulticastObjectProp *properties,
			  CUmulticastGranularity_flags option)
{
	TRY(check_properties(granularity, properties));
	if ((unsigned)option > CU_MULTICAST_GRANULARITY_RECOMMENDED)
		return CUDA_ERROR_INVALID_VALUE;
	*granularity = PAGE_BYTES;
	return CUDA_SUCCESS;
}

CUresult
multicast_create(CUmemGenericAllocationHandle *handle,
		 const CUmulticastObjectProp *properties)
{
	TRY(check_properties(handle, properties));
	if (!properties->size || properties->size % PAGE_BYTES ||
	    properties->size > LARGEST_BYTES)
		return CUDA_ERROR_INVALID_VALUE;
	struct team *team = team_create(properties);
	if (!team)
		return CUDA_ERROR_OPERATING_SYSTEM;
	*handle = vmm_adopt_team(team);
	return CUDA_SUCCESS;
}

static CUresult
find(CUmemGenericAllocationHandle handle, struct team **found)
{
	struct physical *physical;
	TRY(vmm_find(handle, &physical));
	*found = physical->team;
	return *found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* It drops the lock, so the memory to bind is looked up afterwards. */
static CUresult
find_complete(CUmemGenericAllocationHandle handle, struct team **found)
{
	struct physical *physical;
	TRY(vmm_find_complete(handle, &physical));
	return find(handle, found);
}

CUresult
multicast_add_device(CUmemGenericAllocationHandle handle, CUdevice device)
{
	struct team *team;
	TRY(find(handle, &team));
	return team_add(team, device);
}

/* A part of some memory, and the ways in which that may be exported. */
struct source {
	struct memory *memory;
	uint64_t offset;
	unsigned handle_types;
};

static CUresult
bind_source(struct team *team, CUdevice device, uint64_t offset,
	    struct source source, uint64_t size, unsigned long long flags)
{
	uint64_t total = source.memory->bytes.size;
	if (flags || !size || (offset | source.offset | size) % PAGE_BYTES ||
	    source.offset > total || size > total - source.offset)
		return CUDA_ERROR_INVALID_VALUE;
	if (team_properties(team)->handleTypes && !source.handle_types)
		return CUDA_ERROR_INVALID_VALUE;
	if (device != NO_DEVICE && device != source.memory->device)
		return CUDA_ERROR_INVALID_DEVICE;
	return team_bind(team, source.memory, offset, size);
}

CUresult
multicast_bind_handle_for(CUmemGenericAllocationHandle handle, CUdevice device,
			  size_t offset, CUmemGenericAllocationHandle memory,
			  size_t memory_offset, size_t size,
			  unsigned long long flags)
{
	struct team *team;
	struct physical *physical;
	TRY(find_complete(handle, &team));
	TRY(vmm_find(memory, &physical));
	struct source source = {physical->memory, memory_offset,
				physical->properties.requestedHandleTypes};
	return bind_source(team, device, offset, source, size, flags);
}

CUresult
multicast_bind_handle(CUmemGenericAllocationHandle handle, size_t offset,
		      CUmemGenericAllocationHandle memory, size_t memory_offset,
		      size_t size, unsigned long long flags)
{
	return multicast_bind_handle_for(handle, NO_DEVICE, offset, memory,
					 memory_offset, size, flags);
}

CUresult
multicast_bind_address_for(CUmemGenericAllocationHandle handle, CUdevice device,
			   size_t offset, CUdeviceptr address, size_t size,
			   unsigned long long flags)
{
	struct team *team;
	TRY(find_complete(handle, &team));
	const struct region *region = region_at(address);
	if (!region ||
	    (region->kind != REGION_VMM && region->kind != REGION_POOL))
		return CUDA_ERROR_INVALID_VALUE;
	struct source source = {region->memory, address - region->node.key, 0};
	if (region->kind == REGION_VMM)
		source.handle_types =
			vmm_properties_of(region)->requestedHandleTypes;
	return bind_source(team, device, offset, source, size, flags);
}

CUresult
multicast_bind_address(CUmemGenericAllocationHandle handle, size_t offset,
		       CUdeviceptr address, size_t size,
		       unsigned long long flags)
{
	return multicast_bind_address_for(handle, NO_DEVICE, offset, address,
					  size, flags);
}

CUresult
multicast_unbind(CUmemGenericAllocationHandle handle, CUdevice device,
		 size_t offset, size_t size)
{
	struct team *team;
	TRY(find(handle, &team));
	return team_unbind(team, device, offset, size);
}
