#include "alias.h"

#include <stdlib.h>

#include "settings.h"
#include "vmm.h"

/* A handle's bytes as they were before writes through one of its mappings. */
struct stale_copy {
	struct bytes bytes;
	uint64_t writer_id; /* The region that sees the new ones. */
	uint64_t wait_count;
};

static uint64_t wait_count;

/* NULL unless the card is bad and the region's handle has another mapping. */
static struct physical *
aliased_handle(const struct region *region)
{
	struct physical *physical = region->owner;
	return settings.bad_aliases && region->kind == REGION_VMM &&
			       physical->mappings > 1
		       ? physical
		       : NULL;
}

static struct stale_copy *
current_copy(const struct physical *physical)
{
	struct stale_copy *copy = physical->stale_copy;
	return copy && copy->wait_count == wait_count ? copy : NULL;
}

static void
drop_copy(struct physical *physical)
{
	if (physical->stale_copy)
		bytes_forget(&physical->stale_copy->bytes);
	free(physical->stale_copy);
	physical->stale_copy = NULL;
}

static bool
is_hidden(const struct transfer *transfer)
{
	unsigned kinds = transfer->is_fill  ? BAD_ALIAS_FILLS
			 : transfer->kernel ? BAD_ALIAS_KERNELS
					    : BAD_ALIAS_COPIES;
	if (transfer->is_dependent)
		kinds |= BAD_ALIAS_DEPENDENT;
	return settings.bad_aliases & kinds;
}

void
alias_note_write(const struct region *region, const struct transfer *transfer)
{
	struct physical *physical = aliased_handle(region);
	if (!physical)
		return;
	struct stale_copy *copy = current_copy(physical);
	if (is_hidden(transfer) && copy && copy->writer_id == region->id)
		return;
	drop_copy(physical);
	if (!is_hidden(transfer))
		return;

	const struct bytes *bytes = &region->memory->bytes;
	copy = physical->stale_copy = must_calloc(1, sizeof(*copy));
	*copy = (struct stale_copy){
		{.size = bytes->size}, region->id, wait_count};
	bytes_copy(&copy->bytes, 0, bytes, 0, bytes->size);
}

struct bytes *
alias_bytes_to_read(const struct region *region)
{
	const struct physical *physical = aliased_handle(region);
	struct stale_copy *copy = physical ? current_copy(physical) : NULL;
	return copy && copy->writer_id != region->id ? &copy->bytes
						     : &region->memory->bytes;
}

void
alias_note_wait(void)
{
	wait_count++;
}

void
alias_note_unmap(const struct region *mapping)
{
	struct physical *physical = aliased_handle(mapping);
	if (!physical)
		return;
	drop_copy(physical);
	if (settings.bad_aliases & BAD_ALIAS_UNMAPPING)
		bytes_fill(&mapping->memory->bytes, 0, 0, mapping->size);
}
