/* vmm.c: reservations, handles and mappings. */
#include "vmm.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "alias.h"
#include "costs.h"
#include "device.h"
#include "handles.h"
#include "host_pages.h"
#include "settings.h"
#include "stream.h"
#include "team.h"

struct reservation {
	struct tree_node node; /* Keyed by address. */
	uint64_t size;
};

static struct tree reservations;

static struct reservation *
reservation_at(uint64_t address)
{
	struct tree_node *node = tree_floor(&reservations, address);
	if (!node)
		return NULL;
	struct reservation *found = CONTAINER(node, struct reservation, node);
	return address - node->key < found->size ? found : NULL;
}

bool
vmm_is_reserved(uint64_t address)
{
	return reservation_at(address) != NULL;
}

void
vmm_reservation_of(const struct region *mapping, uint64_t *start,
		   uint64_t *size)
{
	struct tree_node *node = tree_floor(&reservations, mapping->node.key);
	*start = node->key;
	*size = CONTAINER(node, struct reservation, node)->size;
}

const CUmemAllocationProp *
vmm_properties_of(const struct region *mapping)
{
	return &((const struct physical *)mapping->owner)->properties;
}

static bool
is_whole_pages(uint64_t size)
{
	return size && size % PAGE_BYTES == 0;
}

/* The hint may be ignored, so it always is. */
CUresult
vmm_reserve(CUdeviceptr *address, size_t size, size_t alignment,
	    CUdeviceptr hint, unsigned long long flags)
{
	if (!address || !is_whole_pages(size) || alignment & (alignment - 1) ||
	    hint % PAGE_BYTES || flags)
		return CUDA_ERROR_INVALID_VALUE;
	if (settings.denied & DENY_RESERVE ||
	    size > settings.max_reservation_bytes || alignment > LARGEST_BYTES)
		return CUDA_ERROR_OUT_OF_MEMORY;
	uint64_t start = space_reserve(size, larger(alignment, PAGE_BYTES));
	if (!start)
		return CUDA_ERROR_OUT_OF_MEMORY;

	struct reservation *reservation = must_calloc(1, sizeof(*reservation));
	reservation->size = size;
	tree_insert(&reservations, &reservation->node, start, 0);
	live_objects.reservations++;
	live_objects.reserved_bytes += size;
	*address = start;
	return CUDA_SUCCESS;
}

CUresult
vmm_unreserve(CUdeviceptr address, size_t size)
{
	struct reservation *reservation = reservation_at(address);
	if (!reservation || reservation->node.key != address ||
	    reservation->size != size || region_overlaps(address, size))
		return CUDA_ERROR_INVALID_VALUE;
	space_unreserve(address, size);
	tree_remove(&reservations, &reservation->node);
	free(reservation);
	live_objects.reservations--;
	live_objects.reserved_bytes -= size;
	return CUDA_SUCCESS;
}

static CUresult
locate(const CUmemAllocationProp *properties, int *device)
{
	if (!properties || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED)
		return CUDA_ERROR_INVALID_VALUE;
	switch (properties->location.type) {
	case CU_MEM_LOCATION_TYPE_DEVICE:
		*device = properties->location.id;
		return device_exists(*device) ? CUDA_SUCCESS
					      : CUDA_ERROR_INVALID_DEVICE;
	case CU_MEM_LOCATION_TYPE_HOST:
	case CU_MEM_LOCATION_TYPE_HOST_NUMA:
		*device = NO_DEVICE;
		return host_pages_check_location(&properties->location);
	default:
		return CUDA_ERROR_INVALID_VALUE;
	}
}

CUresult
vmm_get_granularity(size_t *granularity, const CUmemAllocationProp *properties,
		    CUmemAllocationGranularity_flags option)
{
	int device;
	if (!granularity ||
	    (unsigned)option > CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(locate(properties, &device));
	*granularity = PAGE_BYTES;
	return CUDA_SUCCESS;
}

static struct physical *
new_physical(struct memory *memory, const CUmemAllocationProp *properties)
{
	struct physical *physical = must_calloc(1, sizeof(*physical));
	physical->memory = memory;
	physical->properties = *properties;
	physical->retains = 1;
	physical->handle = handle_open(HANDLE_PHYSICAL, physical, NULL);
	live_objects.handles++;
	return physical;
}

CUmemGenericAllocationHandle
vmm_adopt_team(struct team *team)
{
	const CUmulticastObjectProp *given = team_properties(team);
	CUmemAllocationProp properties = {
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.requestedHandleTypes =
			(CUmemAllocationHandleType)given->handleTypes,
	};
	struct physical *physical = new_physical(
		memory_create_uncharged(NO_DEVICE, given->size), &properties);
	physical->team = team;
	return (uintptr_t)physical->handle;
}

static void
destroy_if_unused(struct physical *physical)
{
	if (physical->retains || physical->mappings)
		return;
	cost_add(COST_RELEASE, physical->memory->bytes.size);
	memory_release(physical->memory);
	if (physical->team)
		team_close(physical->team);
	handle_close(physical->handle);
	free(physical);
}

CUresult
vmm_find(CUmemGenericAllocationHandle handle, struct physical **found)
{
	*found = handle_object(HANDLE_PHYSICAL, (void *)handle);
	return *found && (*found)->retains ? CUDA_SUCCESS
					   : CUDA_ERROR_INVALID_VALUE;
}

CUresult
vmm_find_complete(CUmemGenericAllocationHandle handle, struct physical **found)
{
	for (;;) {
		TRY(vmm_find(handle, found));
		if (!(*found)->team || team_is_complete((*found)->team))
			return CUDA_SUCCESS;
		driver_sleep_briefly();
	}
}

CUresult
vmm_create(CUmemGenericAllocationHandle *handle, size_t size,
	   const CUmemAllocationProp *properties, unsigned long long flags)
{
	int device;
	if (!handle || !is_whole_pages(size) || flags)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(locate(properties, &device));
	if (properties->requestedHandleTypes &
	    (CU_MEM_HANDLE_TYPE_WIN32 | CU_MEM_HANDLE_TYPE_WIN32_KMT))
		return CUDA_ERROR_NOT_SUPPORTED;
	if (device == NO_DEVICE)
		TRY(host_pages_check_creation(properties));
	struct memory *memory =
		size <= LARGEST_BYTES ? memory_create(device, size) : NULL;
	if (!memory)
		return CUDA_ERROR_OUT_OF_MEMORY;
	cost_add(COST_CREATE, size);
	*handle = (uintptr_t)new_physical(memory, properties)->handle;
	return CUDA_SUCCESS;
}

CUresult
vmm_release(CUmemGenericAllocationHandle handle)
{
	struct physical *physical;
	TRY(vmm_find(handle, &physical));
	physical->retains--;
	live_objects.handles--;
	destroy_if_unused(physical);
	return CUDA_SUCCESS;
}

CUresult
vmm_map(CUdeviceptr address, size_t size, size_t offset,
	CUmemGenericAllocationHandle handle, unsigned long long flags)
{
	struct physical *physical;
	TRY(vmm_find_complete(handle, &physical));
	if (flags || address % PAGE_BYTES || !is_whole_pages(size) ||
	    size > physical->memory->bytes.size)
		return CUDA_ERROR_INVALID_VALUE;
	/* Nothing promises that part of a handle can be mapped. */
	if (offset || size < physical->memory->bytes.size)
		return CUDA_ERROR_NOT_SUPPORTED;
	const struct reservation *reservation = reservation_at(address);
	if (!reservation ||
	    address + size > reservation->node.key + reservation->size ||
	    region_overlaps(address, size))
		return CUDA_ERROR_INVALID_VALUE;
	if (settings.denied & DENY_ALIASES && physical->mappings)
		return CUDA_ERROR_NOT_SUPPORTED;

	physical->mappings++;
	physical->memory->references++;
	region_add(REGION_VMM, address, physical->memory)->owner = physical;
	live_objects.mappings++;
	cost_add(COST_MAP, size);
	return CUDA_SUCCESS;
}

static struct region *
mapping_at(uint64_t address)
{
	struct region *region = region_at(address);
	return region && region->kind == REGION_VMM ? region : NULL;
}

/* Checks that a range is whole mappings, without a gap, in one reservation. */
static CUresult
check_mapped(uint64_t address, uint64_t size)
{
	const struct reservation *reservation = reservation_at(address);
	if (!size || !reservation ||
	    size > reservation->node.key + reservation->size - address)
		return CUDA_ERROR_INVALID_VALUE;
	while (size) {
		const struct region *mapping = mapping_at(address);
		if (!mapping || mapping->node.key != address ||
		    mapping->size > size)
			return CUDA_ERROR_INVALID_VALUE;
		address += mapping->size;
		size -= mapping->size;
	}
	return CUDA_SUCCESS;
}

/* Waits for the memory's device, and for those that have access to it. */
static CUresult
wait_if_synchronous(uint64_t address, uint64_t size)
{
	TRY(check_mapped(address, size));
	if (!settings.vmm_waits)
		return CUDA_SUCCESS;
	const struct region *mapping = region_at(address);
	struct fence fence = {0};
	LIST_FOR_EACH (link, &contexts) {
		struct context *context = CONTAINER(link, struct context, link);
		int device = context->device;
		if (!context->green_handle &&
		    (device == mapping->memory->device ||
		     mapping->access[device]))
			fence_add_context(&fence, context);
	}
	fence_run(&fence, RUN_WAITING);
	fence_clear(&fence);
	return check_mapped(address, size);
}

CUresult
vmm_unmap(CUdeviceptr address, size_t size)
{
	TRY(wait_if_synchronous(address, size));
	for (uint64_t end = address + size; address < end;) {
		struct region *mapping = region_at(address);
		struct physical *physical = mapping->owner;
		address += mapping->size;
		cost_add(COST_UNMAP, mapping->size);
		alias_note_unmap(mapping);
		region_remove(mapping);
		live_objects.mappings--;
		physical->mappings--;
		destroy_if_unused(physical);
	}
	return CUDA_SUCCESS;
}

CUresult
vmm_set_access(CUdeviceptr address, size_t size, const CUmemAccessDesc *wanted,
	       size_t count)
{
	static uint64_t call_count;
	if (!wanted || !count)
		return CUDA_ERROR_INVALID_VALUE;
	if (settings.not_ready_period &&
	    ++call_count % settings.not_ready_period == 0)
		return CUDA_ERROR_NOT_READY;
	TRY(wait_if_synchronous(address, size));
	for (uint64_t at = address; at < address + size;) {
		const struct region *mapping = region_at(at);
		TRY(device_check_access(wanted, count,
					mapping->memory->device));
		if (settings.denied & DENY_RDMA &&
		    vmm_properties_of(mapping)->allocFlags.gpuDirectRDMACapable)
			return CUDA_ERROR_INVALID_DEVICE;
		at += mapping->size;
	}
	for (uint64_t at = address; at < address + size;) {
		struct region *mapping = region_at(at);
		device_apply_access(mapping->access, wanted, count);
		for (size_t i = 0; i < count; i++)
			cost_add(COST_SET_ACCESS, mapping->size);
		at += mapping->size;
	}
	return CUDA_SUCCESS;
}

CUresult
vmm_get_access(unsigned long long *flags, const CUmemLocation *location,
	       CUdeviceptr address)
{
	const struct region *mapping = mapping_at(address);
	if (!location || !mapping ||
	    location->type != CU_MEM_LOCATION_TYPE_DEVICE)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(device_check_query(flags, location->id));
	*flags = mapping->access[location->id];
	return CUDA_SUCCESS;
}

CUresult
vmm_retain(CUmemGenericAllocationHandle *handle, void *address)
{
	const struct region *mapping = mapping_at((uintptr_t)address);
	if (!handle || !mapping)
		return CUDA_ERROR_INVALID_VALUE;
	struct physical *physical = mapping->owner;
	physical->retains++;
	live_objects.handles++;
	*handle = (uintptr_t)physical->handle;
	return CUDA_SUCCESS;
}

CUresult
vmm_get_properties(CUmemAllocationProp *properties,
		   CUmemGenericAllocationHandle handle)
{
	struct physical *physical;
	TRY(vmm_find(handle, &physical));
	if (!properties)
		return CUDA_ERROR_INVALID_VALUE;
	*properties = physical->properties;
	return CUDA_SUCCESS;
}

CUresult
vmm_export(void *shareable, CUmemGenericAllocationHandle handle,
	   CUmemAllocationHandleType type, unsigned long long flags)
{
	struct physical *physical;
	TRY(vmm_find(handle, &physical));
	if (!shareable || flags ||
	    !(physical->properties.requestedHandleTypes & type))
		return CUDA_ERROR_INVALID_VALUE;
	if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (!physical->team)
		TRY(memory_share(physical->memory));
	int file = physical->team
			   ? team_export(physical->team)
			   : memory_open_file(getpid(), physical->memory->file);
	if (file < 0)
		return CUDA_ERROR_OPERATING_SYSTEM;
	*(int *)shareable = file;
	return CUDA_SUCCESS;
}

CUresult
vmm_import(CUmemGenericAllocationHandle *handle, void *shareable,
	   CUmemAllocationHandleType type)
{
	if (!handle)
		return CUDA_ERROR_INVALID_VALUE;
	if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
		return CUDA_ERROR_NOT_SUPPORTED;
	struct team *team = team_import((int)(intptr_t)shareable);
	if (team) {
		*handle = vmm_adopt_team(team);
		return CUDA_SUCCESS;
	}
	struct memory *memory;
	TRY(memory_import(fcntl((int)(intptr_t)shareable, F_DUPFD_CLOEXEC, 0),
			  &memory));

	CUmemAllocationProp properties = {
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.requestedHandleTypes = type,
		.location = {.type = CU_MEM_LOCATION_TYPE_HOST_NUMA},
	};
	if (memory->device != NO_DEVICE) {
		properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
		properties.location.id = memory->device;
	}
	*handle = (uintptr_t)new_physical(memory, &properties)->handle;
	return CUDA_SUCCESS;
}
