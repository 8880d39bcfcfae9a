/* pytorch.h: the segments and tensors of PyTorch's native allocator. */
#pragma once

#include "device/device.h"

/*
 * Call for each cudaMalloc of PyTorch's. It sets how the request is served, and
 * returns false if it is to be refused at once.
 */
bool pytorch_prepare_segment(struct device *device,
			     struct pool_request *request);
void pytorch_note_segment(uint64_t address, uint64_t size_bytes);

/* Call after each cudaFree of PyTorch's. */
void pytorch_note_free(uint64_t address);

/* Whether PyTorch's blocks are followed as tensors. */
bool pytorch_is_followed(void);

/*
 * Its reports, which come under its allocator's lock. A free has a negative
 * size. The first may throw PyTorch's out-of-memory error.
 */
void pytorch_note_tensor(int ordinal, uint64_t address, int64_t size_bytes,
			 uint64_t reserved_bytes);
void pytorch_note_error(int ordinal, uint64_t size_bytes);
