/* queries.h: the job's questions about a pointer, as the driver takes them. */
#pragma once

#include "driver/driver.h"

CUresult queries_address_range(CUdeviceptr *start, size_t *size_bytes,
			       CUdeviceptr address);
CUresult queries_attribute(void *value, CUpointer_attribute attribute,
			   CUdeviceptr address);
CUresult queries_attributes(unsigned count, CUpointer_attribute *attributes,
			    void **values, CUdeviceptr address);
CUresult queries_ipc_handle(CUipcMemHandle *handle, CUdeviceptr address);
