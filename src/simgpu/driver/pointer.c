/* pointer.c: what the driver says about an address. */
#include <string.h>

#include "device.h"
#include "pool.h"
#include "vmm.h"

/* The runtime's cudaInvalidDeviceId. */
#define UNKNOWN_ORDINAL (-2)

/* Each field has the type that its attribute is returned in. */
struct description {
	CUcontext context;
	CUmemoryPool pool;
	uint64_t device_address;
	uint64_t host_address;
	uint64_t id;
	uint64_t range_start;
	uint64_t range_size;
	uint64_t mapping_start;
	uint64_t mapping_size;
	int device;
	unsigned memory_type;
	unsigned handle_types;
	unsigned access;
	unsigned known;
	unsigned managed;
	unsigned sync_memops;
	unsigned legacy_ipc;
	unsigned rdma;
};

#define FIELD(attribute, field, type)                                          \
	[CU_POINTER_ATTRIBUTE_##attribute] = {                                 \
		offsetof(struct description, field), sizeof(type)}
static const struct {
	size_t offset;
	size_t size;
} fields[] = {
	FIELD(CONTEXT, context, void *),
	FIELD(MEMPOOL_HANDLE, pool, void *),
	FIELD(DEVICE_POINTER, device_address, uint64_t),
	FIELD(HOST_POINTER, host_address, uint64_t),
	FIELD(BUFFER_ID, id, uint64_t),
	FIELD(RANGE_START_ADDR, range_start, uint64_t),
	FIELD(RANGE_SIZE, range_size, uint64_t),
	FIELD(MAPPING_BASE_ADDR, mapping_start, uint64_t),
	FIELD(MAPPING_SIZE, mapping_size, uint64_t),
	FIELD(DEVICE_ORDINAL, device, int),
	FIELD(MEMORY_TYPE, memory_type, unsigned),
	FIELD(ALLOWED_HANDLE_TYPES, handle_types, unsigned),
	FIELD(ACCESS_FLAGS, access, unsigned),
	FIELD(MAPPED, known, unsigned),
	FIELD(IS_MANAGED, managed, unsigned),
	FIELD(SYNC_MEMOPS, sync_memops, unsigned),
	FIELD(IS_LEGACY_CUDA_IPC_CAPABLE, legacy_ipc, unsigned),
	FIELD(IS_GPU_DIRECT_RDMA_CAPABLE, rdma, unsigned),
};

static void
describe_block(const struct block *block, struct description *facts)
{
	const struct region *region = block->region;
	facts->id = block->id;
	facts->range_start = block->node.key;
	facts->range_size = block->size;
	facts->sync_memops = block->sync_memops;
	facts->managed = region->kind == REGION_MANAGED;
	facts->legacy_ipc = region->kind == REGION_DEVICE;
	facts->rdma = region->kind == REGION_DEVICE;
	if (region->kind == REGION_POOL)
		facts->pool = pool_handle_of(region);
}

static void
describe_mapping(const struct region *mapping, struct description *facts)
{
	const CUmemAllocationProp *properties = vmm_properties_of(mapping);
	facts->id = mapping->id;
	vmm_reservation_of(mapping, &facts->range_start, &facts->range_size);
	facts->handle_types = properties->requestedHandleTypes;
	facts->rdma = properties->allocFlags.gpuDirectRDMACapable;
}

static unsigned
access_from_here(const struct region *region, int home_device)
{
	const struct context *current = context_current();
	int device = current ? current->device : home_device;
	if (!region->context)
		return region->access[device];
	bool reachable = !current || region_is_on_host(region) ||
			 device == region->context->device ||
			 context_has_peer(current, region->context);
	return reachable ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE : 0;
}

static struct description
describe(uint64_t address)
{
	struct description facts = {.device = UNKNOWN_ORDINAL};
	const struct block *block = block_at(address);
	const struct region *region =
		block ? block->region : region_at(address);
	if (block)
		describe_block(block, &facts);
	else if (region && region->kind == REGION_VMM)
		describe_mapping(region, &facts);
	else
		return facts;

	int owner = region->memory->device;
	facts.known = true;
	facts.memory_type = owner != NO_DEVICE || facts.managed
				    ? CU_MEMORYTYPE_DEVICE
				    : CU_MEMORYTYPE_HOST;
	if (owner == NO_DEVICE)
		owner = region->context ? region->context->device : 0;
	facts.device = owner;
	facts.context = region->context ? region->context->handle : NULL;
	facts.device_address = address;
	facts.host_address = region_is_on_host(region) ? address : 0;
	facts.mapping_start = region->node.key;
	facts.mapping_size = region->size;
	facts.access = access_from_here(region, owner);
	return facts;
}

static CUresult
answer(const struct description *facts, CUpointer_attribute attribute,
       void *value)
{
	if (!value || (size_t)attribute >= LENGTH(fields) ||
	    !fields[attribute].size)
		return CUDA_ERROR_INVALID_VALUE;
	memcpy(value, (const char *)facts + fields[attribute].offset,
	       fields[attribute].size);
	return CUDA_SUCCESS;
}

CUresult
pointer_get_attribute(void *value, CUpointer_attribute attribute,
		      CUdeviceptr address)
{
	struct description facts = describe(address);
	if (!facts.known || (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER &&
			     !facts.host_address))
		return CUDA_ERROR_INVALID_VALUE;
	return answer(&facts, attribute, value);
}

/* Unlike the single query, this one succeeds on an unknown address. */
CUresult
pointer_get_attributes(unsigned count, CUpointer_attribute *attributes,
		       void **values, CUdeviceptr address)
{
	if (!count || !attributes || !values)
		return CUDA_ERROR_INVALID_VALUE;
	struct description facts = describe(address);
	for (unsigned i = 0; i < count; i++)
		TRY(answer(&facts, attributes[i], values[i]));
	return CUDA_SUCCESS;
}

CUresult
pointer_set_attribute(const void *value, CUpointer_attribute attribute,
		      CUdeviceptr address)
{
	if (!value || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS ||
	    !describe(address).known)
		return CUDA_ERROR_INVALID_VALUE;
	struct block *block = block_at(address);
	if (!block)
		return CUDA_ERROR_NOT_SUPPORTED;
	/* Callers pass a bool or an int, which start with the same byte. */
	block->sync_memops = *(const unsigned char *)value != 0;
	return CUDA_SUCCESS;
}

/* For VMM memory the answer is one mapping, and not the reservation. */
CUresult
pointer_get_range(CUdeviceptr *start, size_t *size, CUdeviceptr address)
{
	struct description facts = describe(address);
	if (!facts.known)
		return CUDA_ERROR_NOT_FOUND;
	bool in_block = block_at(address) != NULL;
	if (start)
		*start = in_block ? facts.range_start : facts.mapping_start;
	if (size)
		*size = in_block ? facts.range_size : facts.mapping_size;
	return CUDA_SUCCESS;
}
