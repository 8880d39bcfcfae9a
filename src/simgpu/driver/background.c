/* background.c: the thread that runs work which nobody has asked about. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "stream.h"

static void
add_due_work(struct fence *fence, struct context *context)
{
	LIST_FOR_EACH (link, &context->busy_streams) {
		struct stream *stream =
			CONTAINER(link, struct stream, busy_link);
		fence_add_point(fence, (struct point){stream, stream->due});
	}
}

static void *
run_in_background(void *unused)
{
	driver_lock();
	for (;;) {
		struct fence due = {0};
		LIST_FOR_EACH (link, &contexts)
			add_due_work(&due,
				     CONTAINER(link, struct context, link));
		if (!due.count)
			driver_sleep();
		else if (!fence_run(&due, RUN_QUERYING))
			driver_sleep_briefly();
		fence_clear(&due);
	}
	return unused;
}

static void
start_background_thread(void)
{
	/* The job's signals are not for this thread. */
	sigset_t all;
	sigset_t before;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, run_in_background, NULL) != 0) {
		say("cannot start the thread that runs streams");
		abort();
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_setname_np(thread, "simgpu");
	pthread_detach(thread);
}

void
background_add(struct stream *stream)
{
	static pthread_once_t started = PTHREAD_ONCE_INIT;
	if (stream->due == stream->queued)
		return;
	stream->due = stream->queued;
	pthread_once(&started, start_background_thread);
	driver_wake();
}

static void
add_context(struct context *context)
{
	LIST_FOR_EACH (link, &context->busy_streams)
		background_add(CONTAINER(link, struct stream, busy_link));
}

void
background_add_all(void)
{
	LIST_FOR_EACH (link, &contexts)
		add_context(CONTAINER(link, struct context, link));
}
