#include "copy.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "space.h"
#include "stream.h"
#include "vmm.h"

static struct side
on_device(CUdeviceptr address)
{
	return (struct side){.address = address};
}

static struct side
on_host(const void *pointer)
{
	uint64_t address = (uintptr_t)pointer;
	return (struct side){.address = address,
			     .pageable = !region_at(address)};
}

static bool
host_has_mapped(uint64_t address)
{
	uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
	unsigned char resident;
	return mincore((void *)(address - address % page_size), 1, &resident) ==
		       0 ||
	       errno != ENOMEM;
}

/* A stale device address must fault, and not pass for a host pointer. */
static struct side
anywhere(CUdeviceptr address)
{
	return (struct side){
		.address = address,
		.pageable = !region_at(address) && !vmm_is_reserved(address) &&
			    host_has_mapped(address),
	};
}

static struct transfer
linear(struct side to, struct side from, size_t size)
{
	return (struct transfer){
		.to = to, .from = from, .width = size, .height = 1};
}

/* From the first byte to the last, or more than LARGEST_BYTES. */
static uint64_t
extent(const struct transfer *transfer, const struct side *side)
{
	uint64_t bytes;
	if (__builtin_mul_overflow(side->pitch, transfer->height - 1, &bytes) ||
	    __builtin_add_overflow(bytes, transfer->width, &bytes))
		return UINT64_MAX;
	return bytes;
}

static CUresult
check_side(const struct transfer *transfer, const struct side *side)
{
	uint64_t size = extent(transfer, side);
	if (!side->address || size > LARGEST_BYTES ||
	    (transfer->height > 1 && side->pitch < transfer->width))
		return CUDA_ERROR_INVALID_VALUE;
	const struct block *block =
		side->pageable ? NULL : block_at(side->address);
	if (block && side->address + size > block->node.key + block->size)
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

static CUresult
check_sides(const struct transfer *transfer)
{
	if (!transfer->width || !transfer->height)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(check_side(transfer, &transfer->to));
	return transfer->is_fill ? CUDA_SUCCESS
				 : check_side(transfer, &transfer->from);
}

static bool
touches_host(const struct side *side)
{
	const struct region *region = region_at(side->address);
	return !region || region_is_on_host(region);
}

/* The job may reuse a pageable source as soon as the call returns. */
static void
stage(struct transfer *transfer)
{
	uint64_t size = extent(transfer, &transfer->from);
	transfer->staged = must_realloc(NULL, size, 1);
	memcpy(transfer->staged, (void *)transfer->from.address, size);
	transfer->from.address = (uintptr_t)transfer->staged;
}

static CUresult
submit(struct transfer transfer, CUstream handle, bool waits)
{
	struct stream *stream;
	TRY(stream_find_usable(handle, &stream));
	if (!transfer.width || !transfer.height)
		return CUDA_SUCCESS;
	TRY(check_sides(&transfer));
	if (stream->capture && waits)
		return stream_synchronize(handle);

	struct context *context = stream->context;
	if (!stream->capture) {
		TRY(transfer_check(&transfer, context));
		if (transfer.from.pageable && !waits)
			stage(&transfer);
	}
	struct work work = {.kind = WORK_TRANSFER, .transfer = transfer};
	if (waits) {
		queue_add(stream, &work);
		queue_run(stream, stream->queued, RUN_WAITING);
	} else {
		stream_submit(stream, &work);
	}
	return context->fault;
}

static CUresult
submit_async(struct transfer transfer, CUstream stream)
{
	return submit(transfer, stream, false);
}

/* As on hardware, a plain call that stays on the device does not wait. */
static CUresult
submit_plain(struct transfer transfer)
{
	return submit(
		transfer, NULL,
		touches_host(&transfer.to) ||
			(!transfer.is_fill && touches_host(&transfer.from)));
}

CUresult
copy_any(CUdeviceptr to, CUdeviceptr from, size_t size)
{
	return submit_plain(linear(anywhere(to), anywhere(from), size));
}

CUresult
copy_any_async(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
	return submit_async(linear(anywhere(to), anywhere(from), size), stream);
}

CUresult
copy_to_device(CUdeviceptr to, const void *from, size_t size)
{
	return submit_plain(linear(on_device(to), on_host(from), size));
}

CUresult
copy_to_device_async(CUdeviceptr to, const void *from, size_t size,
		     CUstream stream)
{
	return submit_async(linear(on_device(to), on_host(from), size), stream);
}

CUresult
copy_to_host(void *to, CUdeviceptr from, size_t size)
{
	return submit_plain(linear(on_host(to), on_device(from), size));
}

CUresult
copy_to_host_async(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
	return submit_async(linear(on_host(to), on_device(from), size), stream);
}

CUresult
copy_on_device(CUdeviceptr to, CUdeviceptr from, size_t size)
{
	return submit_plain(linear(on_device(to), on_device(from), size));
}

CUresult
copy_on_device_async(CUdeviceptr to, CUdeviceptr from, size_t size,
		     CUstream stream)
{
	return submit_async(linear(on_device(to), on_device(from), size),
			    stream);
}

CUresult
copy_peer_async(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
		CUcontext from_context, size_t size, CUstream stream)
{
	struct context *context;
	TRY(context_find(to_context, &context));
	TRY(context_find(from_context, &context));
	struct transfer transfer = linear(on_device(to), on_device(from), size);
	transfer.is_peer = true;
	return submit_async(transfer, stream);
}

/* Makes the work that `follower` queues from now on follow `leader`'s. */
static void
serialize(struct context *follower, struct context *leader)
{
	if (!follower->id || !leader->id)
		return;
	struct stream *stream = leader->legacy_stream;
	queue_order(stream);
	queue_add_wait(follower->legacy_stream,
		       (struct point){stream, stream->queued});
}

/* It returns at once, but is ordered with the work of all three contexts. */
CUresult
copy_peer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
	  CUcontext from_context, size_t size)
{
	struct context *current;
	struct context *ends[2];
	TRY(context_find(NULL, &current));
	TRY(context_find(to_context, &ends[0]));
	TRY(context_find(from_context, &ends[1]));
	for (size_t i = 0; i < LENGTH(ends); i++)
		serialize(current, ends[i]);
	TRY(copy_peer_async(to, to_context, from, from_context, size, NULL));
	for (size_t i = 0; i < LENGTH(ends); i++)
		serialize(ends[i], current);
	return CUDA_SUCCESS;
}

static CUresult
side_2d(CUmemorytype type, const void *host, CUdeviceptr device,
	uint64_t offset, size_t pitch, struct side *side)
{
	if (type == CU_MEMORYTYPE_HOST)
		*side = on_host(host);
	else if (type == CU_MEMORYTYPE_DEVICE)
		*side = on_device(device);
	else if (type == CU_MEMORYTYPE_UNIFIED)
		*side = anywhere(device);
	else
		return type == CU_MEMORYTYPE_ARRAY ? CUDA_ERROR_NOT_SUPPORTED
						   : CUDA_ERROR_INVALID_VALUE;
	side->address += offset;
	side->pitch = pitch;
	return CUDA_SUCCESS;
}

static CUresult
describe_2d(const CUDA_MEMCPY2D *copy, struct transfer *transfer)
{
	if (!copy)
		return CUDA_ERROR_INVALID_VALUE;
	*transfer = (struct transfer){.width = copy->WidthInBytes,
				      .height = copy->Height};
	TRY(side_2d(copy->dstMemoryType, copy->dstHost, copy->dstDevice,
		    copy->dstY * copy->dstPitch + copy->dstXInBytes,
		    copy->dstPitch, &transfer->to));
	return side_2d(copy->srcMemoryType, copy->srcHost, copy->srcDevice,
		       copy->srcY * copy->srcPitch + copy->srcXInBytes,
		       copy->srcPitch, &transfer->from);
}

CUresult
copy_2d(const CUDA_MEMCPY2D *copy)
{
	struct transfer transfer;
	TRY(describe_2d(copy, &transfer));
	return submit_plain(transfer);
}

CUresult
copy_2d_async(const CUDA_MEMCPY2D *copy, CUstream stream)
{
	struct transfer transfer;
	TRY(describe_2d(copy, &transfer));
	return submit_async(transfer, stream);
}

CUresult
copy_describe_node(const CUDA_MEMCPY3D *copy, struct transfer *transfer)
{
	if (!copy || !copy->Depth)
		return CUDA_ERROR_INVALID_VALUE;
	if (copy->Depth > 1 || copy->srcZ || copy->dstZ)
		return CUDA_ERROR_NOT_SUPPORTED;
	*transfer = (struct transfer){.width = copy->WidthInBytes,
				      .height = copy->Height};
	TRY(side_2d(copy->dstMemoryType, copy->dstHost, copy->dstDevice,
		    copy->dstY * copy->dstPitch + copy->dstXInBytes,
		    copy->dstPitch, &transfer->to));
	TRY(side_2d(copy->srcMemoryType, copy->srcHost, copy->srcDevice,
		    copy->srcY * copy->srcPitch + copy->srcXInBytes,
		    copy->srcPitch, &transfer->from));
	return check_sides(transfer);
}

static struct transfer
fill(CUdeviceptr to, uint32_t value, size_t unit, size_t count)
{
	static const uint32_t repeat[] = {
		[1] = 0x01010101, [2] = 0x00010001, [4] = 1};
	/* A width that check_side() refuses stands for any bad request. */
	bool valid = to % unit == 0 && count <= LARGEST_BYTES;
	return (struct transfer){
		.to = on_device(to),
		.width = valid ? count * unit : UINT64_MAX,
		.height = 1,
		.is_fill = true,
		.pattern = value * repeat[unit],
	};
}

static struct transfer
fill_rows(CUdeviceptr to, size_t pitch, uint8_t value, size_t width,
	  size_t height)
{
	struct transfer transfer = fill(to, value, 1, width);
	transfer.to.pitch = pitch;
	transfer.height = height;
	return transfer;
}

CUresult
fill_describe_node(const CUDA_MEMSET_NODE_PARAMS *request,
		   struct transfer *transfer)
{
	unsigned unit = request ? request->elementSize : 0;
	if (unit != 1 && unit != 2 && unit != 4)
		return CUDA_ERROR_INVALID_VALUE;
	uint32_t value = request->value & UINT32_MAX >> 8 * (4 - unit);
	*transfer = fill(request->dst, value, unit, request->width);
	transfer->to.pitch = request->pitch;
	transfer->height = request->height;
	return check_sides(transfer);
}

CUresult
fill_8(CUdeviceptr to, unsigned char value, size_t count)
{
	return submit_plain(fill(to, value, 1, count));
}

CUresult
fill_16(CUdeviceptr to, unsigned short value, size_t count)
{
	return submit_plain(fill(to, value, 2, count));
}

CUresult
fill_32(CUdeviceptr to, unsigned value, size_t count)
{
	return submit_plain(fill(to, value, 4, count));
}

CUresult
fill_2d(CUdeviceptr to, size_t pitch, unsigned char value, size_t width,
	size_t height)
{
	return submit_plain(fill_rows(to, pitch, value, width, height));
}

CUresult
fill_8_async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream)
{
	return submit_async(fill(to, value, 1, count), stream);
}

CUresult
fill_16_async(CUdeviceptr to, unsigned short value, size_t count,
	      CUstream stream)
{
	return submit_async(fill(to, value, 2, count), stream);
}

CUresult
fill_32_async(CUdeviceptr to, unsigned value, size_t count, CUstream stream)
{
	return submit_async(fill(to, value, 4, count), stream);
}

CUresult
fill_2d_async(CUdeviceptr to, size_t pitch, unsigned char value, size_t width,
	      size_t height, CUstream stream)
{
	return submit_async(fill_rows(to, pitch, value, width, height), stream);
}
