/*
 * tensor_trace.h: what POOL_TRACE records of PyTorch's cache, which is enough
 * to work out its layout on another card. Call these only if trace_is_on.
 */
#pragma once

#include "device/device.h"
#include "log/trace.h"

/* This thread is about to ask PyTorch for a tensor of this size. */
void tensor_trace_request(uint64_t size_bytes);

/* These three are called for a tensor that has its serial, and for an error. */
void tensor_trace_alloc(struct device *device,
			const struct pool_tensor *tensor);
void tensor_trace_free(struct device *device, const struct pool_tensor *tensor);
void tensor_trace_refusal(struct device *device, uint64_t size_bytes);

void tensor_trace_segment(uint64_t address, uint64_t size_bytes);

/* A flush is part of an allocation. Otherwise the job emptied the cache. */
void tensor_trace_segment_free(uint64_t address, bool is_flush);
