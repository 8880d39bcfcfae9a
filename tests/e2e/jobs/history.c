/* Jobs that run long enough for leftovers to pile up. */
#include <pthread.h>
#include <string.h>

#include "job.h"

#define REQUEST_COUNT 1000

static void
use_once(cudaStream_t stream)
{
	OK(cudaFreeAsync(job_malloc_on(256 * KIB, stream), stream));
}

static void *
use_own_stream(void *unused)
{
	(void)unused;
	use_once(cudaStreamPerThread);
	OK(cudaStreamSynchronize(cudaStreamPerThread));
	return NULL;
}

/* Each stream's cache has an event, so those count the caches. */
JOB(short_lived_streams_leave_nothing)
{
	for (int i = 0; i < REQUEST_COUNT; i++) {
		if (strcmp(job_argument, "threads") == 0) {
			pthread_t thread;
			OK(pthread_create(&thread, NULL, use_own_stream, NULL));
			OK(pthread_join(thread, NULL));
		} else {
			cudaStream_t stream = job_stream(SIMGPU_LAZY);
			use_once(stream);
			OK(cudaStreamDestroy(stream));
		}
		struct simgpu_objects objects;
		simgpu_count_objects(&objects);
		COMPARE(objects.events, <=, 32);
	}
}

JOB(a_miss_asks_only_a_few_of_many_busy_streams)
{
	void *target = job_malloc(MIB);
	for (int i = 0; i < REQUEST_COUNT; i++) {
		cudaStream_t stream = job_stream(SIMGPU_HELD);
		job_write(target, 256, 1, stream);
		uint64_t count = simgpu_call_count("cuEventQuery");
		use_once(stream);
		COMPARE(simgpu_call_count("cuEventQuery") - count, <=, 32);
	}
}
