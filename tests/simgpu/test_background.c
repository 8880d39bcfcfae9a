/* Work that runs unasked, and streams that signal through memory. */
#include "support.h"

#include <sched.h>
#include <semaphore.h>

static void
post(void *semaphore)
{
	sem_post(semaphore);
}

/* It makes no call that could run the stream. */
static void
await_unasked(CUstream stream)
{
	static sem_t reached;
	OK(sem_init(&reached, 0, 0));
	OK(cuLaunchHostFunc(stream, post, &reached));
	OK(sem_wait(&reached));
}

static void
a_background_stream_runs_what_it_depends_on_and_no_more(void)
{
	start("1G");
	CUdeviceptr block = allocate(3);
	CUfunction add = kernel(SIMGPU_ADD);
	CUstream lazy = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	CUstream busy = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_BACKGROUND);
	OK(launch(add, lazy, block, 1, 1));
	OK(cuStreamWaitEvent(busy, record(lazy), 0));
	OK(launch(add, lazy, block + 1, 1, 1));
	OK(launch(add, busy, block + 2, 1, 1));
	await_unasked(busy);
	assert_int_equal(peek(block), 0xa6);
	assert_int_equal(peek(block + 1), 0xa5);
	assert_int_equal(peek(block + 2), 0xa6);
}

static void
a_variable_sets_the_pace_of_all_streams(void)
{
	setenv("SIMGPU_PACE", " Background ", 1);
	start("1G");
	CUdeviceptr block = allocate(1);
	CUstream stream;
	OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	OK(cuMemsetD8Async(block, 4, 1, stream));
	await_unasked(stream);
	await_unasked(NULL);
	assert_int_equal(peek(block), 4);
}

static void
a_bad_pace_is_refused(void)
{
	setenv("SIMGPU_PACE", "fast", 1);
	watch_stderr();
	CUresult result = cuInit(0);
	assert_stderr_has("lazy or background");
	FAILS(result, INVALID_VALUE);
}

static void
a_written_value_reaches_a_host_that_only_polls(void)
{
	start("1G");
	CUstream stream = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	CUdeviceptr block = allocate(1);
	uint32_t *flag;
	OK(cuMemHostAlloc((void **)&flag, 8, CU_MEMHOSTALLOC_DEVICEMAP));
	*flag = 0;
	FAILS(cuStreamWriteValue32(stream, (uintptr_t)flag + 1, 9, 0),
	      INVALID_VALUE);
	FAILS(cuStreamWriteValue32(stream, 4096, 9, 0), INVALID_VALUE);
	OK(cuMemsetD8Async(block, 4, 1, stream));
	OK(cuStreamWriteValue32(stream, (uintptr_t)flag, 9, 0));
	while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) != 9)
		sched_yield();
	assert_int_equal(peek(block), 4);
}

static void
a_stream_waits_for_a_value(void)
{
	static const struct {
		unsigned test;
		uint32_t value, unmet, met;
	} cases[] = {
		{CU_STREAM_WAIT_VALUE_EQ, 5, 6, 5},
		{CU_STREAM_WAIT_VALUE_GEQ, UINT32_MAX, UINT32_MAX - 1, 1},
		{CU_STREAM_WAIT_VALUE_AND, 6, 9, 2},
		{CU_STREAM_WAIT_VALUE_NOR, ~UINT32_C(1), 1, 2},
	};
	start("1G");
	CUstream stream = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	CUdeviceptr word = allocate(4);
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		OK(cuMemcpyHtoD(word, &cases[i].unmet, 4));
		OK(cuStreamWaitValue32(stream, word, cases[i].value,
				       cases[i].test));
		FAILS(cuStreamQuery(stream), NOT_READY);
		OK(cuMemcpyHtoD(word, &cases[i].met, 4));
		OK(cuStreamSynchronize(stream));
	}
}

static void
a_spinning_kernel_is_ended_by_another_stream(void)
{
	start("1G");
	CUstream spinning = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	CUstream other = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	CUdeviceptr word = allocate(4);
	OK(launch(kernel(SIMGPU_SPIN), spinning, word, 3, 0));
	FAILS(cuStreamQuery(spinning), NOT_READY);
	OK(cuMemsetD32Async(word, 3, 1, other));
	OK(cuStreamSynchronize(spinning));
	assert_int_equal(peek(word), 3);
}

static unsigned encounters[SIMGPU_WAITS + 1];
static CUstream watched;

static bool
count_encounter(enum simgpu_encounter encounter, const char *call,
		CUstream stream)
{
	assert_ptr_equal(stream, watched);
	assert_string_equal(call, encounter == SIMGPU_POLLS
					  ? "cuStreamQuery"
					  : "cuStreamSynchronize");
	encounters[encounter]++;
	return true;
}

static void
a_watcher_sees_who_meets_a_stall_and_can_lift_it(void)
{
	start("1G");
	watched = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_STALLED);
	CUstream other = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	OK(cuMemsetD8Async(allocate(1), 1, 1, watched));
	simgpu_watch(count_encounter);
	OK(cuStreamSynchronize(other));
	assert_memory_equal(encounters, ((unsigned[]){1, 0, 0}),
			    sizeof(encounters));
	OK(cuStreamWaitEvent(other, record(watched), 0));
	FAILS(cuStreamQuery(other), NOT_READY);
	OK(cuStreamSynchronize(other));
	OK(cuStreamSynchronize(watched));
	assert_memory_equal(encounters, ((unsigned[]){2, 1, 1}),
			    sizeof(encounters));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(
			a_background_stream_runs_what_it_depends_on_and_no_more),
		ISOLATED(a_variable_sets_the_pace_of_all_streams),
		ISOLATED(a_watcher_sees_who_meets_a_stall_and_can_lift_it),
		ISOLATED(a_bad_pace_is_refused),
		ISOLATED(a_written_value_reaches_a_host_that_only_polls),
		ISOLATED(a_stream_waits_for_a_value),
		ISOLATED(a_spinning_kernel_is_ended_by_another_stream),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
