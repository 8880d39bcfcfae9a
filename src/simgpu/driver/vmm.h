/* vmm.h: what other parts need to know of reservations and handles. */
#pragma once

#include "space.h"

bool vmm_is_reserved(uint64_t address);

/* The reservation that a mapping lies in. */
void vmm_reservation_of(const struct region *mapping, uint64_t *start,
			uint64_t *size);

/* What the handle behind a mapping was created with. */
const CUmemAllocationProp *vmm_properties_of(const struct region *mapping);
