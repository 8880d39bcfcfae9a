/*
 * pytorch_allocator.h: puts functions of ours in front of those of PyTorch's
 * native allocator, which is a C++ object.
 */
#pragma once

#include <stddef.h>

#include "driver/driver.h"

#define PYTORCH_REPORT_SYMBOL                                                  \
	"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define PYTORCH_ERROR_SYMBOL                                                   \
	"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

/* c10::DataPtr. It can be moved by copying, and its first word is the data. */
struct pytorch_pointer {
	void *words[4];
};

/* The first three throw C++ exceptions. */
struct pytorch_functions {
	struct pytorch_pointer (*allocate)(void *self, size_t size_bytes);
	void *(*raw_alloc)(void *self, size_t size_bytes);
	void *(*raw_alloc_with_stream)(void *self, size_t size_bytes,
				       CUstream stream);
	void (*raw_delete)(void *self, void *address);
};

/* Set before the first wrapper can be called. */
extern struct pytorch_functions pytorch_real;
extern void *pytorch_allocator;

/* Whether this PyTorch reports each tensor of its cache. */
bool pytorch_reports_tensors(void);

/*
 * Has the allocator call `wrappers` for its three ways to allocate. Call it
 * once. Returns NULL, or why this PyTorch is left as it is.
 */
const char *pytorch_wrap_allocator(const struct pytorch_functions *wrappers);
