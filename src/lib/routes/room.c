#include "routes/room.h"

#include "device/setup.h"

/* A process that holds nothing on the device can still ask its neighbours. */
static void
begin(struct room *room)
{
	struct stream_ref *stream = &room->retry.stream;
	if (stream_ref_of_thread(stream) != CUDA_SUCCESS ||
	    (room->is_for_one_device && stream->device != room->ordinal))
		*stream = (struct stream_ref){.device = room->ordinal};
	if (!room->is_for_one_device && !stream->context)
		room->first = device_first();
	else if (device_get(stream->device, &room->first) != CUDA_SUCCESS)
		room->first = NULL;
	room->retry.device = room->first;
	if (room->first)
		stream->device = room->first->ordinal;
}

/* With no context, nothing shows that the card is full, so they go unasked. */
static bool
ask_neighbours_blindly(struct retry *retry)
{
	if (retry->request.number || retry->stream.context ||
	    pool_context(retry->device->pool))
		return false;
	while (neighbours_ask(retry->device, &retry->request,
			      &(struct neighbour_want){0}))
		continue;
	*retry = (struct retry){retry->device, retry->stream,
				.request = retry->request};
	return retry->request.number;
}

static bool
move_on(struct room *room)
{
	struct device *next = room->retry.device == room->first
				      ? device_first()
				      : room->retry.device->next;
	if (next == room->first)
		next = next->next;
	if (!next || room->is_for_one_device)
		return false;
	room->retry = (struct retry){next, .stream = {.device = next->ordinal}};
	return true;
}

bool
room_after(struct room *room, CUresult result)
{
	bool is_short = result == CUDA_ERROR_OUT_OF_MEMORY;
	if (!room->first && is_short)
		begin(room);
	if (!room->first)
		return false;
	while (!retry_after(&room->retry, result)) {
		if (is_short && ask_neighbours_blindly(&room->retry))
			return true;
		if (!is_short || !move_on(room))
			return false;
	}
	return true;
}
