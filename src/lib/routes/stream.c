/* The making of streams. */
#include "driver/fence.h"
#include "driver/green.h"
#include "driver/streams.h"
#include "frameworks/own_limit.h"
#include "routes/room.h"
#include "routes/routes.h"

static bool
list_stream(CUstream stream)
{
	struct stream_ref ref;
	return fence_covers_contexts() ||
	       stream_ref_of_stream(stream, &ref) != CUDA_SUCCESS ||
	       streams_add(ref.context, stream);
}

static CUresult
note(CUresult result, const CUstream *stream, CUcontext context)
{
	if (result != CUDA_SUCCESS)
		return result;
	if (!list_stream(*stream) || !green_add_stream(context, *stream)) {
		streams_remove(*stream);
		DRIVER_UNDO(driver.stream_destroy(*stream));
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	if (own_limit_exists())
		own_limit_note_stream(*stream);
	return CUDA_SUCCESS;
}

CUresult
route_stream_create(CUstream *stream, unsigned flags)
{
	return note(
		WITH_ROOM(ROOM_ANYWHERE, driver.stream_create(stream, flags)),
		stream, green_current());
}

CUresult
route_stream_create_with_priority(CUstream *stream, unsigned flags,
				  int priority)
{
	return note(WITH_ROOM(ROOM_ANYWHERE, driver.stream_create_with_priority(
						     stream, flags, priority)),
		    stream, green_current());
}

CUresult
route_green_stream_create(CUstream *stream, struct CUgreenCtx_st *handle,
			  unsigned flags, int priority)
{
	struct green green = {0};
	green_find(handle, &green);
	return note(WITH_ROOM(ROOM_ANYWHERE,
			      driver.green_stream_create(stream, handle, flags,
							 priority)),
		    stream, green.context);
}
