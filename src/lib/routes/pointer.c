/*
 * Queries about a pointer. For a pooled block they describe the caller's
 * allocation, not the chunk or the pages behind it.
 */
#include "base/message.h"
#include "device/device.h"
#include "ipc/imports.h"
#include "ipc/server.h"
#include "routes/room.h"
#include "routes/routes.h"
#include "routes/tensors.h"
#include "sleep/unspill.h"

/* Caches tell a reused address by its ID. The driver's own count up from 0. */
#define OWN_ID (UINT64_C(2) << 61)
#define IMPORTED_ID (UINT64_C(3) << 61)

/* What the driver would know of the block, had it made it. */
struct pointer_facts {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t id;
	CUcontext context;  /* NULL for a stream-ordered block. */
	int ordered_device; /* For a stream-ordered block; else -1. */
	bool is_mapped;     /* To the driver, it is mapped pages. */
	bool can_export;
	/* If the driver may call it host memory; else NULL. */
	const struct device *spilling_device;
};

/* CUDA_ERROR_INVALID_VALUE is for memory of ours that is no caller's. */
static CUresult
describe(uint64_t address, struct pointer_facts *facts)
{
	struct device *device;
	struct pool_block own;
	CUresult result = device_find_block(address, &device, &own);
	if (result == CUDA_SUCCESS)
		*facts = (struct pointer_facts){
			.address = own.address,
			.size_bytes = own.size_bytes,
			.id = OWN_ID | (uint64_t)device->ordinal << 52 |
			      own.serial,
			.context = own.is_ordered ? NULL
						  : pool_context(device->pool),
			.ordered_device = own.is_ordered ? device->ordinal : -1,
			.is_mapped = own.arena == ARENA_VMM,
			.can_export = server_can_export(device->ordinal, &own),
			.spilling_device = device->budget.spilled_bytes > 0
						   ? device
						   : NULL,
		};
	if (result != POOL_NOT_MINE)
		return result;

	struct imported_block imported;
	result = imports_find(address, &imported);
	if (result == CUDA_SUCCESS)
		*facts = (struct pointer_facts){
			.address = imported.address,
			.size_bytes = imported.size_bytes,
			.id = IMPORTED_ID | imported.id,
			.context = imported.context,
			.ordered_device = -1,
			.is_mapped = imported.is_mapped,
		};
	return result;
}

/* Whoever asks this may register the whole block, for RDMA or a peer. */
static bool
tells_extent(CUpointer_attribute attribute)
{
	return attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR ||
	       attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE ||
	       attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID ||
	       attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS;
}

static CUresult
pin_if_paged(uint64_t address)
{
	struct device *device;
	struct pool_block block;
	return device_find_block(address, &device, &block) == CUDA_SUCCESS
		       ? tensors_pin_segment(device, &block)
		       : CUDA_SUCCESS;
}

static void
correct_spilled(const struct device *device, CUpointer_attribute attribute,
		void *value)
{
	if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
		*(unsigned *)value = CU_MEMORYTYPE_DEVICE;
	else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
		*(int *)value = device->ordinal;
	else if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER)
		*(void **)value = NULL;
}

/* The width of a flag is the driver's to choose. Its value is in byte 0. */
static void
correct_mapped(const struct pointer_facts *facts, CUpointer_attribute attribute,
	       void *value)
{
	if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT)
		*(CUcontext *)value = facts->context;
	else if (attribute == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE)
		*(unsigned char *)value = facts->can_export;
	else if (attribute == CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES)
		*(unsigned char *)value = CU_MEM_HANDLE_TYPE_NONE;
	else if (attribute == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE &&
		 facts->ordered_device >= 0)
		driver.mempool_default(value, facts->ordered_device);
	else if (facts->spilling_device)
		correct_spilled(facts->spilling_device, attribute, value);
}

/* Overwrites the driver's answer in `value` where it would mislead. */
static void
correct(const struct pointer_facts *facts, CUpointer_attribute attribute,
	void *value)
{
	if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
		*(CUdeviceptr *)value = facts->address;
	else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
		*(size_t *)value = facts->size_bytes;
	else if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID)
		*(unsigned long long *)value = facts->id;
	else if (facts->is_mapped)
		correct_mapped(facts, attribute, value);
}

CUresult
route_mem_address_range(CUdeviceptr *start, size_t *size_bytes,
			CUdeviceptr address)
{
	struct pointer_facts facts;
	CUresult result = describe(address, &facts);
	if (result == POOL_NOT_MINE)
		return driver.mem_address_range(start, size_bytes, address);
	if (result != CUDA_SUCCESS)
		return CUDA_ERROR_NOT_FOUND;
	result = pin_if_paged(address);
	if (result != CUDA_SUCCESS)
		return result;
	if (start)
		*start = facts.address;
	if (size_bytes)
		*size_bytes = facts.size_bytes;
	return CUDA_SUCCESS;
}

CUresult
route_mem_range_handle(void *handle, CUdeviceptr address, size_t size_bytes,
		       CUmemRangeHandleType type, unsigned long long flags)
{
	struct device *device;
	struct pool_block block;
	CUresult result = CUDA_SUCCESS;
	if (device_find_block(address, &device, &block) == CUDA_SUCCESS) {
		if (block.arena == ARENA_VMM)
			pool_mark_exported(device->pool, block.address);
		result = tensors_pin_segment(device, &block);
		if (result == CUDA_SUCCESS)
			result = unspill_for_export(device, block.address);
	}
	return result != CUDA_SUCCESS
		       ? result
		       : WITH_ROOM(ROOM_ANYWHERE,
				   driver.mem_range_handle(handle, address,
							   size_bytes, type,
							   flags));
}

CUresult
route_pointer_attribute(void *value, CUpointer_attribute attribute,
			CUdeviceptr address)
{
	struct pointer_facts facts;
	CUresult found = describe(address, &facts);
	if (found == CUDA_ERROR_INVALID_VALUE ||
	    (found == CUDA_SUCCESS && facts.spilling_device &&
	     attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER))
		return CUDA_ERROR_INVALID_VALUE;
	CUresult result =
		tells_extent(attribute) ? pin_if_paged(address) : CUDA_SUCCESS;
	if (result == CUDA_SUCCESS)
		result = driver.pointer_attribute(value, attribute, address);
	if (result == CUDA_SUCCESS && found == CUDA_SUCCESS)
		correct(&facts, attribute, value);
	return result;
}

CUresult
route_pointer_attributes(unsigned count, CUpointer_attribute *attributes,
			 void **values, CUdeviceptr address)
{
	for (unsigned i = 0; attributes && i < count; i++) {
		CUresult pinned = tells_extent(attributes[i])
					  ? pin_if_paged(address)
					  : CUDA_SUCCESS;
		if (pinned != CUDA_SUCCESS)
			return pinned;
	}
	/* A freed block gets the driver's answer for an unknown address. */
	struct pointer_facts facts;
	CUresult found = describe(address, &facts);
	CUresult result = driver.pointer_attributes(
		count, attributes, values,
		found == CUDA_ERROR_INVALID_VALUE ? 0 : address);
	if (result == CUDA_SUCCESS && found == CUDA_SUCCESS)
		for (unsigned i = 0; attributes && i < count; i++)
			correct(&facts, attributes[i], values[i]);
	return result;
}

/* Only the driver can make copies synchronous, so its refusal stands. */
CUresult
route_pointer_set_attribute(const void *value, CUpointer_attribute attribute,
			    CUdeviceptr address)
{
	struct pointer_facts facts;
	CUresult found = describe(address, &facts);
	if (found == CUDA_ERROR_INVALID_VALUE)
		return found;
	CUresult result = pin_if_paged(address);
	if (result == CUDA_SUCCESS)
		result =
			driver.pointer_set_attribute(value, attribute, address);
	if (result == CUDA_ERROR_NOT_SUPPORTED && found == CUDA_SUCCESS &&
	    facts.is_mapped)
		WARN_ONCE(
			"the driver refuses SYNC_MEMOPS on a block of the vmm backing; for RDMA, set POOL_BACKING=driver");
	return result;
}
