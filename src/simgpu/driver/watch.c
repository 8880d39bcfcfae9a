/* watch.c: tells a test which calls meet the work of a stalled stream. */
#include "stream.h"

static simgpu_watcher *current_watcher;

void
simgpu_watch(simgpu_watcher *watcher)
{
	driver_lock();
	current_watcher = watcher;
	driver_unlock();
}

/* The driver's own thread makes no call, and so has no id. */
static bool
tell(enum simgpu_encounter encounter, const struct stream *stream)
{
	return current_watcher && caller.id && stream->pace == SIMGPU_STALLED &&
	       !stream->in_host_function &&
	       current_watcher(encounter, call_rows[caller.row].name,
			       stream->handle);
}

static void
tell_of_context(const struct context *context)
{
	LIST_FOR_EACH (link, &context->busy_streams)
		tell(SIMGPU_MAY_WAIT,
		     CONTAINER(link, struct stream, busy_link));
}

void
watch_call(void)
{
	if (!current_watcher)
		return;
	LIST_FOR_EACH (link, &contexts)
		tell_of_context(CONTAINER(link, struct context, link));
}

bool
watch_stream(const struct stream *stream, enum run_mode mode)
{
	if (mode == RUN_WAITING)
		return tell(SIMGPU_WAITS, stream);
	tell(SIMGPU_POLLS, stream);
	return false;
}
