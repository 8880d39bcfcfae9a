/* Legacy IPC. A block that the driver cannot name gets a handle of ours. */
#include "base/message.h"
#include "device/device.h"
#include "ipc/imports.h"
#include "ipc/server.h"
#include "routes/room.h"
#include "routes/routes.h"
#include "routes/tensors.h"
#include "sleep/unspill.h"

static struct pool *
find_pool(int ordinal)
{
	struct device *device = device_find(ordinal);
	return device ? device->pool : NULL;
}

static CUresult
get_native_handle(CUipcMemHandle *handle, CUdeviceptr address)
{
	return WITH_ROOM(ROOM_ANYWHERE, driver.ipc_get_handle(handle, address));
}

CUresult
route_ipc_get_handle(CUipcMemHandle *handle, CUdeviceptr address)
{
	struct device *device;
	struct pool_block block;
	CUresult result = device_find_block(address, &device, &block);
	if (result == POOL_NOT_MINE)
		return get_native_handle(handle, address);
	if (result != CUDA_SUCCESS || !handle || block.is_ordered)
		return CUDA_ERROR_INVALID_VALUE;
	pool_mark_exported(device->pool, block.address);
	if (block.is_segment)
		return get_native_handle(handle, address);

	if (!server_can_export(device->ordinal, &block)) {
		WARN_ONCE(
			"device %d cannot export mapped memory; for IPC, set POOL_BACKING=driver",
			device->ordinal);
		return CUDA_ERROR_NOT_SUPPORTED;
	}
	result = tensors_pin_segment(device, &block);
	if (result == CUDA_SUCCESS)
		result = unspill_for_export(device, block.address);
	if (result != CUDA_SUCCESS)
		return result;
	return server_make_handle(find_pool, device->ordinal, &block, handle);
}

/* `native` is the driver's function of the ABI that the job called. */
static CUresult
open_handle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags,
	    CUresult (*native)(CUdeviceptr *, CUipcMemHandle, unsigned))
{
	struct token token;
	enum token_verdict verdict = token_decode(&handle, &token);
	if (verdict == TOKEN_FOREIGN)
		return WITH_ROOM(ROOM_ANYWHERE, native(address, handle, flags));
	if (verdict == TOKEN_DAMAGED || !address ||
	    flags & ~(unsigned)CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
		return CUDA_ERROR_INVALID_VALUE;
	/* The driver does not open a handle in the process that made it. */
	if (server_is_own(token.server))
		return CUDA_ERROR_INVALID_CONTEXT;
	return WITH_ROOM(ROOM_ANYWHERE, imports_open(address, &token, flags));
}

CUresult
route_ipc_open_v1(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
	return open_handle(address, handle, flags, driver.ipc_open_v1);
}

CUresult
route_ipc_open(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
	return open_handle(address, handle, flags, driver.ipc_open);
}

CUresult
route_ipc_close(CUdeviceptr address)
{
	CUresult result = imports_close(address);
	return result == POOL_NOT_MINE ? driver.ipc_close(address) : result;
}

CUresult
route_ipc_open_event(CUevent *event, CUipcEventHandle handle)
{
	return WITH_ROOM(ROOM_ANYWHERE, driver.ipc_open_event(event, handle));
}
