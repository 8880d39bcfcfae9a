/* own_limit_size.h: the limit that TensorFlow's or JAX's arena would have. */
#pragma once

#include "device/device.h"

#define OWN_LIMIT_NONE UINT64_MAX

/*
 * Call as the framework's stream-ordered allocator sets its pool's release
 * threshold. It may be OWN_LIMIT_NONE.
 */
uint64_t own_limit_size_bytes(const struct device *device,
			      enum framework framework,
			      uint64_t threshold_bytes);

/* JAX's limit for a fraction as Python writes it. It may be OWN_LIMIT_NONE. */
uint64_t own_limit_size_of_fraction(const struct device *device,
				    const char *text);
