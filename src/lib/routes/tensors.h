/* tensors.h: counting PyTorch's tensors, and getting them their pages. */
#pragma once

#include "device/device.h"
#include "log/trace.h"

/* In a trace, this keeps the ids of tensors apart from those of blocks. */
#define TENSOR_FIRST_ID UINT64_C(500000000000)

static inline void
tensors_trace(struct device *device, const struct pool_tensor *tensor,
	      bool is_alloc)
{
	if (trace_is_on && tensor->serial)
		trace_event(is_alloc, device->ordinal,
			    TENSOR_FIRST_ID + tensor->serial,
			    tensor->size_bytes, NULL);
}

/* After false, nothing may use the tensor until tensors_back() succeeds. */
static inline bool
tensors_add(struct device *device, struct pool_tensor *tensor)
{
	bool is_backed = pool_add_tensor(device->pool, tensor);
	tensors_trace(device, tensor, true);
	return is_backed;
}

static inline void
tensors_remove(struct device *device, struct pool_tensor *tensor)
{
	pool_remove_tensor(device->pool, tensor);
	tensors_trace(device, tensor, false);
}

/* `caller` is an address in the framework's library, for the log. */
bool tensors_back(struct device *device, struct pool_tensor *tensor,
		  const void *caller);

/*
 * Call before anyone else learns where a block starts and ends. If it is a
 * paged segment, it gets all its pages and keeps them.
 */
CUresult tensors_pin_segment(struct device *device,
			     const struct pool_block *block);
