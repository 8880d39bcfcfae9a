/* The call that makes a memory pool the current one of a location. */
#include "device/device.h"
#include "routes/routes.h"

/* The driver is asked again, so what the location names need not be read. */
CUresult
route_mempool_set_at(CUmemLocation *location, CUmemAllocationType type,
		     CUmemoryPool handle)
{
	CUresult result = driver.mempool_set_at(location, type, handle);
	DEVICE_FOR_EACH (device)
		device->current_mempool = NULL;
	return result;
}
