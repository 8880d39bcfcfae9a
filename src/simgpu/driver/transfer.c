#include "transfer.h"

#include <inttypes.h>

#include "alias.h"
#include "costs.h"
#include "device.h"
#include "settings.h"
#include "space.h"

/* One pass over a transfer: a check as it is queued, or the real thing. */
struct pass {
	const struct transfer *transfer;
	struct context *context;
	bool running;
};

/* The part of one side that lies in one piece of memory. */
struct piece {
	struct bytes *bytes;
	struct bytes pageable;
	uint64_t offset;
	uint64_t size;
};

static bool
may_access(const struct pass *pass, const struct region *region, bool writing)
{
	int device = pass->context->device;
	int owner = region->memory->device;
	if (region_is_on_host(region))
		return true;
	if (region->context) {
		/* Copies can go through the host. A fill acts as a kernel. */
		return (!pass->transfer->is_fill && !pass->transfer->kernel) ||
		       region->context->device == device ||
		       context_has_peer(pass->context, region->context);
	}
	if (settings.host_pages & HOST_PAGES_UNREACHABLE &&
	    owner == NO_DEVICE && pass->transfer->kernel)
		return false;
	if (pass->transfer->is_peer && owner != NO_DEVICE)
		device = owner;
	return region->access[device] >=
	       (writing ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
			: CU_MEM_ACCESS_FLAGS_PROT_READ);
}

static void
explain(const struct pass *pass, uint64_t address, bool writing,
	const char *reason)
{
	const struct transfer *transfer = pass->transfer;
	const char *kind = transfer->is_fill ? "a fill" : "a copy";
	say("illegal address: %s%s on device %d %s 0x%" PRIx64
	    ", which %s when the work %s",
	    transfer->kernel ? "the kernel " : kind,
	    transfer->kernel ? transfer->kernel : "", pass->context->device,
	    writing ? "writes" : "reads", address, reason,
	    pass->running ? "runs" : "is queued");
}

static CUresult
fault(const struct pass *pass, uint64_t address, bool writing,
      const char *reason)
{
	explain(pass, address, writing, reason);
	pass->context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
	return CUDA_ERROR_ILLEGAL_ADDRESS;
}

static CUresult
translate(const struct pass *pass, bool writing, uint64_t address,
	  uint64_t size, struct piece *piece)
{
	if ((writing ? pass->transfer->to : pass->transfer->from).pageable) {
		*piece = (struct piece){
			.bytes = &piece->pageable,
			.pageable = {.size = size, .flat = (uint8_t *)address},
			.size = size,
		};
		return CUDA_SUCCESS;
	}

	struct region *region = region_at(address);
	if (!region)
		return fault(pass, address, writing, "is not mapped");
	piece->bytes =
		writing ? &region->memory->bytes : alias_bytes_to_read(region);
	piece->offset = address - region->node.key;
	piece->size = smaller(size, region->size - piece->offset);
	/* Graph memory may be woken by work that is queued before this. */
	if ((region->dormant && pass->running) ||
	    (region->arena &&
	     arena_overlaps(region->arena, address, piece->size)))
		return fault(pass, address, writing, "is not allocated");
	/* Hardware could have run the work while the page was away. */
	if (pass->running && region->kind == REGION_VMM &&
	    region->id > pass->transfer->queued_id)
		return fault(pass, address, writing, "has been mapped anew");
	if (!may_access(pass, region, writing))
		return fault(pass, address, writing, "it has no access to");
	if (writing && pass->running)
		alias_note_write(region, pass->transfer);
	return CUDA_SUCCESS;
}

static CUresult
walk_row(const struct pass *pass, uint64_t to_address, uint64_t from_address)
{
	const struct transfer *transfer = pass->transfer;
	for (uint64_t done = 0; done < transfer->width;) {
		struct piece to;
		struct piece from;
		TRY(translate(pass, true, to_address + done,
			      transfer->width - done, &to));
		if (transfer->is_fill) {
			if (pass->running)
				bytes_fill(to.bytes, to.offset,
					   transfer->pattern, to.size);
			done += to.size;
			continue;
		}
		TRY(translate(pass, false, from_address + done, to.size,
			      &from));
		if (pass->running && !transfer->moves_nothing)
			bytes_copy(to.bytes, to.offset, from.bytes, from.offset,
				   from.size);
		done += from.size;
	}
	return CUDA_SUCCESS;
}

static CUresult
walk(const struct transfer *transfer, struct context *context, bool running)
{
	struct pass pass = {transfer, context, running};
	for (uint64_t row = 0; row < transfer->height; row++)
		TRY(walk_row(
			&pass, transfer->to.address + row * transfer->to.pitch,
			transfer->from.address + row * transfer->from.pitch));
	return CUDA_SUCCESS;
}

CUresult
transfer_check(const struct transfer *transfer, struct context *context)
{
	return walk(transfer, context, false);
}

static bool
is_on_host(const struct side *side)
{
	const struct region *region =
		side->pageable ? NULL : region_at(side->address);
	return !region || region_is_on_host(region);
}

static void
spoil_first_byte(const struct transfer *transfer, struct context *context)
{
	struct piece piece;
	uint8_t byte;
	struct bytes own = {.size = 1, .flat = &byte};
	if (translate(&(struct pass){transfer, context, true}, true,
		      transfer->to.address, 1, &piece) != CUDA_SUCCESS)
		return;
	bytes_copy(&own, 0, piece.bytes, piece.offset, 1);
	byte++;
	bytes_copy(piece.bytes, piece.offset, &own, 0, 1);
}

CUresult
transfer_run(const struct transfer *transfer, struct context *context)
{
	TRY(walk(transfer, context, true));
	if (transfer->is_fill || transfer->kernel ||
	    is_on_host(&transfer->to) == is_on_host(&transfer->from))
		return CUDA_SUCCESS;
	cost_add_copy(transfer->width * transfer->height);
	unsigned kind = is_on_host(&transfer->to) ? BAD_COPY_TO_HOST
						  : BAD_COPY_TO_DEVICE;
	if (settings.bad_copies & kind && !transfer->to.pageable &&
	    !transfer->from.pageable)
		spoil_first_byte(transfer, context);
	return CUDA_SUCCESS;
}
