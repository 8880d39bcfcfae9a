/*
 * vmm.h: the job's own virtual memory calls. A handle's memory is charged
 * until its last reference and its last mapping are gone. Each call behaves as
 * the driver's.
 */
#pragma once

#include "driver/driver.h"

CUresult handles_create(CUmemGenericAllocationHandle *handle, size_t size_bytes,
			const CUmemAllocationProp *properties,
			unsigned long long flags);
CUresult handles_release(CUmemGenericAllocationHandle handle);
CUresult handles_retain(CUmemGenericAllocationHandle *handle, void *address);
CUresult handles_map(CUdeviceptr address, size_t size_bytes, size_t offset,
		     CUmemGenericAllocationHandle handle,
		     unsigned long long flags);
CUresult handles_unmap(CUdeviceptr address, size_t size_bytes);
