/*
 * driver.h: the real driver's functions.
 *
 * They are found in libcuda.so.1 itself, never by a global lookup, which could
 * give our own export or a framework's stub. Stream calls are the legacy
 * flavour: a per-thread caller passes CU_STREAM_PER_THREAD.
 */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/uuid.h"
#include "driver/abi.h"

#define DRIVER_SONAME "libcuda.so.1"

struct driver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DRIVER(field, name, suffix, version) PFN_##name##_v##version field;
#include "driver/driver.def"
#undef DRIVER
};

/*
 * Filled once by driver_load(). A function that the driver lacks returns
 * CUDA_ERROR_NOT_SUPPORTED.
 */
extern struct driver driver;

/* Makes a call that undoes another, which one passing failure must not lose. */
#define DRIVER_UNDO(call)                                                      \
	({                                                                     \
		CUresult undone = CUDA_ERROR_UNKNOWN;                          \
		for (int tries = 0; tries < 3 && undone != CUDA_SUCCESS;       \
		     tries++)                                                  \
			undone = (call);                                       \
		undone;                                                        \
	})

/* Loads the driver if nobody has. It starts nothing. False if there is none. */
bool driver_load(void);
bool driver_is_loaded(void);

/* A function that gives the error for a missing function, or a missing driver.
 */
void *driver_stand_in(void);

/* Keeps the driver loaded for good. This erases the thread's dlerror(). */
void driver_pin(void);

/* "CUDA_ERROR_OUT_OF_MEMORY", for messages. */
const char *driver_error_name(CUresult result);

#define DRIVER_UUID_BYTES UUID_TEXT_BYTES

/* "GPU-..." as nvidia-smi shows it, or an empty string. */
void driver_uuid(int device, char text[DRIVER_UUID_BYTES]);

/* An attribute's value, or 0 where the driver does not know it. */
int driver_attribute(int device, CUdevice_attribute attribute);

/* The device whose memory a location is, or -1. */
static inline int
driver_device_at(CUmemLocation location)
{
	if ((int)location.type == LOCATION_IN_DEVICE)
		return location.id & UINT8_MAX;
	return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : -1;
}
