/* The hooks of pointer queries and IPC. */
#include "routes/pointer.h"
#include "intercept/hooks.h"

DEFINE_HOOK(hook_mem_address_range, CUdeviceptr *start, size_t *size_bytes,
	    CUdeviceptr address)
{
	DISPATCH(queries_address_range(start, size_bytes, address),
		 driver.mem_address_range(start, size_bytes, address));
}

DEFINE_HOOK(hook_pointer_attribute, void *value, CUpointer_attribute attribute,
	    CUdeviceptr address)
{
	DISPATCH(queries_attribute(value, attribute, address),
		 driver.pointer_attribute(value, attribute, address));
}

DEFINE_HOOK(hook_pointer_attributes, unsigned count,
	    CUpointer_attribute *attributes, void **values, CUdeviceptr address)
{
	DISPATCH(queries_attributes(count, attributes, values, address),
		 driver.pointer_attributes(count, attributes, values, address));
}

DEFINE_HOOK(hook_ipc_get_handle, CUipcMemHandle *handle, CUdeviceptr address)
{
	DISPATCH(queries_ipc_handle(handle, address),
		 driver.ipc_get_handle(handle, address));
}

DEFINE_HOOK(hook_pointer_set_attribute, const void *value,
	    CUpointer_attribute attribute, CUdeviceptr address)
{
	DISPATCH(queries_set_attribute(value, attribute, address),
		 driver.pointer_set_attribute(value, attribute, address));
}

DEFINE_HOOK(hook_ipc_open_v1, CUdeviceptr *address, CUipcMemHandle handle,
	    unsigned flags)
{
	DISPATCH(queries_ipc_open(address, handle, flags, driver.ipc_open_v1),
		 driver.ipc_open_v1(address, handle, flags));
}

DEFINE_HOOK(hook_ipc_open, CUdeviceptr *address, CUipcMemHandle handle,
	    unsigned flags)
{
	DISPATCH(queries_ipc_open(address, handle, flags, driver.ipc_open),
		 driver.ipc_open(address, handle, flags));
}

DEFINE_HOOK(hook_ipc_close, CUdeviceptr address)
{
	DISPATCH(queries_ipc_close(address), driver.ipc_close(address));
}
