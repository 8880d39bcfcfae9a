/*
 * pointer.h: the job's questions about a pointer, and legacy IPC. Each function
 * behaves as the driver call that it is named for.
 */
#pragma once

#include "driver/driver.h"

CUresult queries_address_range(CUdeviceptr *start, size_t *size_bytes,
			       CUdeviceptr address);
CUresult queries_attribute(void *value, CUpointer_attribute attribute,
			   CUdeviceptr address);
CUresult queries_attributes(unsigned count, CUpointer_attribute *attributes,
			    void **values, CUdeviceptr address);
CUresult queries_set_attribute(const void *value, CUpointer_attribute attribute,
			       CUdeviceptr address);

CUresult queries_ipc_handle(CUipcMemHandle *handle, CUdeviceptr address);

/* `native` is the driver's function of the ABI that the job called. */
CUresult
queries_ipc_open(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags,
		 CUresult (*native)(CUdeviceptr *, CUipcMemHandle, unsigned));
CUresult queries_ipc_close(CUdeviceptr address);
