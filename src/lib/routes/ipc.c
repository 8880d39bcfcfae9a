#include "routes/ipc.h"

/* Caches tell a reused address by its ID. The driver's own count up from 0. */
#define OWN_ID (UINT64_C(2) << 61)
#define IMPORTED_ID (UINT64_C(3) << 61)

static bool
can_export(int device, const struct pool_block *block)
{
	return !block->is_ordered &&
	       (block->arena == ARENA_DRIVER ||
		driver_attribute(
			device,
			CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED));
}

void
pointers_describe_own(int device, struct pool *pool,
		      const struct pool_block *block,
		      struct pointer_facts *facts)
{
	*facts = (struct pointer_facts){
		.address = block->address,
		.size_bytes = block->size_bytes,
		.id = OWN_ID | (uint64_t)device << 52 | block->serial,
		.context = block->is_ordered ? NULL : pool_context(pool),
		.ordered_device = block->is_ordered ? device : -1,
		.is_mapped = block->arena == ARENA_VMM,
		.can_export = can_export(device, block),
	};
}

void
pointers_describe_imported(const struct imported_block *block,
			   struct pointer_facts *facts)
{
	*facts = (struct pointer_facts){
		.address = block->address,
		.size_bytes = block->size_bytes,
		.id = IMPORTED_ID | block->id,
		.context = block->context,
		.ordered_device = -1,
		.is_mapped = block->is_mapped,
	};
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
}

void
pointers_correct(const struct pointer_facts *facts,
		 CUpointer_attribute attribute, void *value)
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
