/* vmm.h: what other parts need to know of reservations and handles. */
#pragma once

#include "space.h"

/* It lives while it is retained or mapped, under one handle value. */
struct physical {
	void *handle;
	struct memory *memory;
	CUmemAllocationProp properties;
	struct team *team; /* Only a multicast object has one. */
	unsigned retains;
	unsigned mappings;
	struct stale_copy *stale_copy; /* Owned by alias.c. */
};

CUresult vmm_find(CUmemGenericAllocationHandle handle, struct physical **found);

/* The same, but waits until a multicast object has all its devices. */
CUresult vmm_find_complete(CUmemGenericAllocationHandle handle,
			   struct physical **found);

/* Makes a multicast object, which takes over the team. */
CUmemGenericAllocationHandle vmm_adopt_team(struct team *team);

bool vmm_is_reserved(uint64_t address);

/* The reservation that a mapping lies in. */
void vmm_reservation_of(const struct region *mapping, uint64_t *start,
			uint64_t *size);

/* What the handle behind a mapping was created with. */
const CUmemAllocationProp *vmm_properties_of(const struct region *mapping);
