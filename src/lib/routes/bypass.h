/*
 * bypass.h: counts and caps the calls of a runtime that does not come back
 * through the driver hooks. Such memory cannot be pooled.
 */
#pragma once

#include "device/unpooled.h"

/* Charges a block that exists already. False if it breaks the cap. */
bool bypass_charge(struct device *device, uint64_t address, uint64_t size_bytes,
		   uint64_t card_free_bytes);

/* As unpooled_take(), and free of cost unless some call has bypassed us. */
struct unpooled_block *bypass_take(uint64_t address);
