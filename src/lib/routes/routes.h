/*
 * routes.h: what serves the job's driver calls. route_NAME() has the type of
 * driver.NAME, and behaves as it does. intercept/hooks.def says which exist.
 */
#pragma once

#include "driver/driver.h"

#define DRIVER(field, ...) __typeof__(*driver.field) route_##field;
#include "driver/driver.def"
#undef DRIVER

/*
 * Narrows the figures of a card that NVML names to the cap. False, with nothing
 * changed, if there is none. This never starts CUDA.
 */
bool meminfo_of_card(const char *uuid, size_t *free_bytes, size_t *total_bytes);
