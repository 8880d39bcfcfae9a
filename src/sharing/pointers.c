#include "sharing/pointers.h"

bool
pointers_is_corrected(CUpointer_attribute attribute)
{
	return attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR ||
	       attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE ||
	       attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID;
}

void
pointers_correct(int device, const struct pool_block *block,
		 CUpointer_attribute attribute, void *value)
{
	if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
		*(CUdeviceptr *)value = block->address;
	else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
		*(size_t *)value = block->size_bytes;
	else if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID)
		/* Caches tell a reused address by this; the driver counts up.
		 */
		*(unsigned long long *)value =
			1ull << 62 | (uint64_t)device << 52 | block->serial;
}
