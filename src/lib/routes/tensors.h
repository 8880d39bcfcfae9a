/* tensors.h: counting PyTorch's tensors, and getting them their pages. */
#pragma once

#include "device/device.h"
#include "routes/tensor_trace.h"

/*
 * Sets how a request for a segment is served, and returns false if it is to be
 * refused at once. Only the last try may have pages from other segments.
 */
bool tensors_prepare_segment(struct device *device,
			     struct pool_request *request, bool is_paged,
			     bool is_last_try);

/* After false, nothing may use the tensor until tensors_back() succeeds. */
static inline bool
tensors_add(struct device *device, struct pool_tensor *tensor)
{
	bool is_backed = pool_add_tensor(device->pool, tensor);
	if (trace_is_on && tensor->serial)
		tensor_trace_alloc(device, tensor);
	return is_backed;
}

static inline void
tensors_remove(struct device *device, struct pool_tensor *tensor)
{
	pool_remove_tensor(device->pool, tensor);
	if (trace_is_on && tensor->serial)
		tensor_trace_free(device, tensor);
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
