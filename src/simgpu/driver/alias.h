/*
 * alias.h: a card on which the mappings of one handle are not coherent, for
 * SIMGPU_BAD_ALIASES. Without that setting, all of them reach the same bytes.
 */
#pragma once

#include "space.h"
#include "transfer.h"

/* Call before the transfer writes through the region. */
void alias_note_write(const struct region *region,
		      const struct transfer *transfer);

/* What a read through the region finds. */
struct bytes *alias_bytes_to_read(const struct region *region);

/* The host has waited for work, which brings every mapping up to date. */
void alias_note_wait(void);

/* Call before the mapping is removed. */
void alias_note_unmap(const struct region *mapping);
