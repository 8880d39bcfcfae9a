#include "routes/pointer.h"

#include "base/message.h"
#include "device/device.h"
#include "ipc/server.h"
#include "process/lifecycle.h"
#include "routes/ipc.h"

/* Errors are those of pool_find(). */
static CUresult
find_own(uint64_t address, struct device **device, struct pool_block *block)
{
	for (*device = device_first(); *device; *device = (*device)->next) {
		CUresult result = pool_find((*device)->pool, address, block);
		if (result != POOL_NOT_MINE)
			return result;
	}
	return POOL_NOT_MINE;
}

/* CUDA_ERROR_INVALID_VALUE is for memory of ours that is no caller's. */
static CUresult
describe(uint64_t address, struct pointer_facts *facts)
{
	struct device *device;
	struct pool_block own;
	CUresult result = find_own(address, &device, &own);
	if (result == CUDA_SUCCESS)
		pointers_describe_own(device->ordinal, device->pool, &own,
				      facts);
	if (result != POOL_NOT_MINE)
		return result;

	struct imported_block imported;
	result = imports_find(address, &imported);
	if (result == CUDA_SUCCESS)
		pointers_describe_imported(&imported, facts);
	return result;
}

CUresult
queries_address_range(CUdeviceptr *start, size_t *size_bytes,
		      CUdeviceptr address)
{
	struct pointer_facts facts;
	CUresult result = describe(address, &facts);
	if (result == POOL_NOT_MINE)
		return driver.mem_address_range(start, size_bytes, address);
	if (result != CUDA_SUCCESS)
		return CUDA_ERROR_NOT_FOUND;
	if (start)
		*start = facts.address;
	if (size_bytes)
		*size_bytes = facts.size_bytes;
	return CUDA_SUCCESS;
}

CUresult
queries_attribute(void *value, CUpointer_attribute attribute,
		  CUdeviceptr address)
{
	struct pointer_facts facts;
	CUresult found = describe(address, &facts);
	if (found == CUDA_ERROR_INVALID_VALUE)
		return found;
	CUresult result = driver.pointer_attribute(value, attribute, address);
	if (result == CUDA_SUCCESS && found == CUDA_SUCCESS)
		pointers_correct(&facts, attribute, value);
	return result;
}

CUresult
queries_attributes(unsigned count, CUpointer_attribute *attributes,
		   void **values, CUdeviceptr address)
{
	/* For a freed block, the driver says what it does of any unknown one.
	 */
	struct pointer_facts facts;
	CUresult found = describe(address, &facts);
	CUresult result = driver.pointer_attributes(
		count, attributes, values,
		found == CUDA_ERROR_INVALID_VALUE ? 0 : address);
	if (result == CUDA_SUCCESS && found == CUDA_SUCCESS)
		for (unsigned i = 0; i < count; i++)
			pointers_correct(&facts, attributes[i], values[i]);
	return result;
}

/* Only the driver can make copies synchronous, so its refusal stands. */
CUresult
queries_set_attribute(const void *value, CUpointer_attribute attribute,
		      CUdeviceptr address)
{
	struct pointer_facts facts;
	CUresult found = describe(address, &facts);
	if (found == CUDA_ERROR_INVALID_VALUE)
		return found;
	CUresult result =
		driver.pointer_set_attribute(value, attribute, address);
	if (result == CUDA_ERROR_NOT_SUPPORTED && found == CUDA_SUCCESS &&
	    facts.is_mapped)
		WARN_ONCE(
			"the driver refuses SYNC_MEMOPS on a block of the vmm backing; for RDMA, set POOL_BACKING=driver");
	return result;
}

static struct pool *
find_pool(int ordinal)
{
	struct device *device = device_find(ordinal);
	return device ? device->pool : NULL;
}

/* A reader is waiting, so an idle pass has to give way. */
static bool
enter_for_reader(void)
{
	background_interruptions++;
	bool has_entered = background_begin();
	background_interruptions--;
	return has_entered;
}

CUresult
queries_ipc_handle(CUipcMemHandle *handle, CUdeviceptr address)
{
	static const struct export_host host = {find_pool, enter_for_reader,
						background_end};
	struct device *device;
	struct pool_block block;
	CUresult result = find_own(address, &device, &block);
	if (result == POOL_NOT_MINE)
		return driver.ipc_get_handle(handle, address);
	if (result != CUDA_SUCCESS || !handle || block.is_ordered)
		return CUDA_ERROR_INVALID_VALUE;
	if (block.is_segment) {
		pool_mark_exported(device->pool, block.address);
		return driver.ipc_get_handle(handle, address);
	}

	struct pointer_facts facts;
	pointers_describe_own(device->ordinal, device->pool, &block, &facts);
	if (!facts.can_export) {
		WARN_ONCE(
			"device %d cannot export mapped memory; for IPC, set POOL_BACKING=driver",
			device->ordinal);
		return CUDA_ERROR_NOT_SUPPORTED;
	}
	return server_make_handle(&host, device->ordinal, &block, handle);
}

CUresult
queries_ipc_open(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags,
		 CUresult (*native)(CUdeviceptr *, CUipcMemHandle, unsigned))
{
	struct token token;
	enum token_verdict verdict = token_decode(&handle, &token);
	if (verdict == TOKEN_FOREIGN)
		return native(address, handle, flags);
	if (verdict == TOKEN_DAMAGED || !address ||
	    flags & ~(unsigned)CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
		return CUDA_ERROR_INVALID_VALUE;
	/* The driver does not open a handle in the process that made it. */
	if (server_is_own(token.server))
		return CUDA_ERROR_INVALID_CONTEXT;
	return imports_open(address, &token, flags);
}

CUresult
queries_ipc_close(CUdeviceptr address)
{
	CUresult result = imports_close(address);
	return result == POOL_NOT_MINE ? driver.ipc_close(address) : result;
}
