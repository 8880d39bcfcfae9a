/* host_pages.h: handles of host memory, on a machine without NUMA. */
#pragma once

#include "calls.h"

/* False for an attribute that is not about them, or is newer than the driver.
 */
bool host_pages_attribute(int attribute, int *value);

CUresult host_pages_check_location(const CUmemLocation *location);

/* For cuMemCreate. It may end the process, as some drivers do. */
CUresult host_pages_check_creation(const CUmemAllocationProp *properties);
