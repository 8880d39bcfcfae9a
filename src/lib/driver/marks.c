#include "driver/marks.h"

CUresult
marks_set(struct marks *marks, CUstream stream, uint64_t epoch,
	  bool moves_newest)
{
	unsigned index = marks->count;
	if (index == MARK_LIMIT || (index > 0 && moves_newest))
		index--;
	struct fence fence = marks_fence(marks, index);
	CUresult result = fence_mark(&fence, stream);
	marks->events[index] = fence.event;
	if (result == CUDA_SUCCESS) {
		marks->epochs[index] = epoch;
		marks->count = index + 1;
	}
	return result;
}

uint64_t
marks_passed_epoch(const struct marks *marks)
{
	uint64_t epoch = 0;
	for (unsigned i = 0; i < marks->count; i++) {
		struct fence fence = marks_fence(marks, i);
		if (!fence_has_passed(&fence))
			break;
		epoch = marks->epochs[i];
	}
	return epoch;
}

CUresult
marks_order(const struct marks *marks, uint64_t epoch,
	    const struct stream_ref *stream)
{
	for (unsigned i = 0; i < marks->count; i++)
		if (marks->epochs[i] >= epoch)
			return CONTEXT_CALL(
				stream->context,
				driver.stream_wait_event(stream->handle,
							 marks->events[i], 0));
	return CUDA_ERROR_INVALID_VALUE;
}

void
marks_drop_to(struct marks *marks, uint64_t epoch)
{
	while (marks->count > 0 && marks->epochs[0] <= epoch) {
		CUevent spare = marks->events[0];
		marks->count--;
		for (unsigned i = 0; i < marks->count; i++) {
			marks->events[i] = marks->events[i + 1];
			marks->epochs[i] = marks->epochs[i + 1];
		}
		marks->events[marks->count] = spare;
	}
}

void
marks_destroy(struct marks *marks)
{
	for (unsigned i = 0; i < MARK_LIMIT; i++) {
		struct fence fence = marks_fence(marks, i);
		fence_destroy(&fence);
	}
	*marks = (struct marks){.context = marks->context};
}
