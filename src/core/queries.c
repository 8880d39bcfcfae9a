#include "core/queries.h"

#include "base/message.h"
#include "core/device.h"
#include "sharing/pointers.h"

CUresult
queries_address_range(CUdeviceptr *start, size_t *size_bytes,
		      CUdeviceptr address)
{
	struct device *device = device_owning(address);
	if (!device)
		return driver.mem_address_range(start, size_bytes, address);

	struct pool_block block;
	if (pool_find(device->pool, address, &block) != CUDA_SUCCESS)
		return CUDA_ERROR_NOT_FOUND;
	if (start)
		*start = block.address;
	if (size_bytes)
		*size_bytes = block.size_bytes;
	return CUDA_SUCCESS;
}

CUresult
queries_attribute(void *value, CUpointer_attribute attribute,
		  CUdeviceptr address)
{
	CUresult result = driver.pointer_attribute(value, attribute, address);
	if (result != CUDA_SUCCESS || !pointers_is_corrected(attribute))
		return result;
	struct device *device = device_owning(address);
	if (!device)
		return CUDA_SUCCESS;

	struct pool_block block;
	if (pool_find(device->pool, address, &block) != CUDA_SUCCESS)
		return CUDA_ERROR_INVALID_VALUE;
	pointers_correct(device->ordinal, &block, attribute, value);
	return CUDA_SUCCESS;
}

CUresult
queries_attributes(unsigned count, CUpointer_attribute *attributes,
		   void **values, CUdeviceptr address)
{
	CUresult result =
		driver.pointer_attributes(count, attributes, values, address);
	bool is_affected = false;
	for (unsigned i = 0; result == CUDA_SUCCESS && i < count; i++)
		is_affected |= pointers_is_corrected(attributes[i]);

	struct device *device = is_affected ? device_owning(address) : NULL;
	struct pool_block block;
	if (device && pool_find(device->pool, address, &block) == CUDA_SUCCESS)
		for (unsigned i = 0; i < count; i++)
			pointers_correct(device->ordinal, &block, attributes[i],
					 values[i]);
	return result;
}

CUresult
queries_ipc_handle(CUipcMemHandle *handle, CUdeviceptr address)
{
	struct device *device = device_owning(address);
	if (!device)
		return driver.ipc_get_handle(handle, address);

	struct pool_block block;
	if (pool_find(device->pool, address, &block) != CUDA_SUCCESS ||
	    block.is_ordered)
		return CUDA_ERROR_INVALID_VALUE;
	/* The driver's handle would open the chunk, at the wrong offset. */
	if (!block.is_native) {
		WARN_ONCE(
			"only blocks over 1 MiB on the driver backing can be shared by IPC; set POOL_BACKING=none");
		return CUDA_ERROR_NOT_SUPPORTED;
	}
	pool_mark_exported(device->pool, block.address);
	return driver.ipc_get_handle(handle, address);
}
