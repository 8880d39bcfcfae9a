/* setup.h: sets a device up on first use, and chooses its backing. */
#pragma once

#include "device/device.h"

/* How the names of RDMA and MPI libraries start. NULL ends the list. */
extern const char *const transport_libraries[];

CUresult device_get(int ordinal, struct device **device);
CUresult device_of_thread(struct stream_ref *stream, struct device **device);

/* For a runtime that bypasses the driver: a device that is only counted. */
CUresult device_get_without_driver(int ordinal, uint64_t total_bytes,
				   struct device **device);

/* Warns once if a library has been loaded that mapped memory may not suit. */
void device_watch_libraries(void);

/* After this, every device whose set-up had begun is listed. */
void device_await_setup(void);
