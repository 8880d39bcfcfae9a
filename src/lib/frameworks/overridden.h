/*
 * overridden.h: warns of a setting of the job's that has no effect, because we
 * have switched its framework's allocator, or keep a floor.
 */
#pragma once

#include "device/device.h"

/*
 * Call with the GIL, while PyTorch is on that allocator. `latest` is the last
 * text that PyTorch was configured with, or empty.
 */
void overridden_check_pytorch(const char *latest);

/* Call now and then, as the job may load a library at any time. */
void overridden_check_floor(void);

/* Call as TensorFlow's or JAX's allocator of our choosing starts. */
void overridden_check_arena(const struct device *device,
			    enum framework framework, uint64_t threshold_bytes);
