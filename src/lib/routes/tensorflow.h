/* tensorflow.h: pages TensorFlow's arenas, under GROWTH_MODE=elastic. */
#pragma once

#include "device/device.h"

/* Call when the job asks a card's size, as TensorFlow does before all else. */
void tensorflow_start_paging(void);

/* These bracket each cuMemAlloc that an arena makes, to add a region. */
void tensorflow_prepare_region(struct pool_request *request);
void tensorflow_note_region(struct device *device, uint64_t address,
			    uint64_t size_bytes);
