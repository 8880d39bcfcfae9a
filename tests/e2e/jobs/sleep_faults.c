/*
 * Something happens before one driver call of a sleep and a wake, and then
 * before the next, until a whole sleep and wake has had no call left. These run
 * on two cards, under POOL_LIMIT=10M. The argument is MISHAP:STRIDE.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "self_sleep.h"

#define PAGE (2 * MIB)
#define NOT_REACHED 77

struct mishap {
	const char *name;
	void (*act)(void); /* On a thread of its own. */
	CUresult error;
	bool lasts;     /* Later calls of that name fail too, */
	bool hits_all;  /* or those of any name. */
	bool hits_host; /* It is a request for host memory that fails. */
	int signal;     /* That ends the job. */
};

static const struct mishap *mishap;
static CUcontext contexts[2];

static struct {
	char *start;
	size_t size_bytes;
	int device;
} blocks[4];
enum {
	SMALL,
	SPARE, /* It is for a free. */
	IN_VIEW,
	ON_PEER,
	BLOCK_COUNT
};

static _Atomic int64_t calls_left; /* Up to the point, which is at 0. */
static const char *_Atomic failing_call;
static atomic_bool is_armed;
static _Thread_local bool is_actor;
static pthread_t actor;
static atomic_bool has_actor;
static atomic_bool has_acted;

static void
expect_block(int index)
{
	if (blocks[index].start)
		marked_expect(blocks[index].start, blocks[index].size_bytes,
			      10 * (uint64_t)index);
}

static void
mark_block(int index, void *start, size_t size_bytes)
{
	blocks[index].start = start;
	blocks[index].size_bytes = size_bytes;
	OK(cudaGetDevice(&blocks[index].device));
	marked_write(start, size_bytes, 10 * (uint64_t)index);
}

/* Both cards reach the first one's blocks, and each page can be written. */
static void
expect_intact(void)
{
	for (int device = 0; device < 2 && contexts[device]; device++) {
		OK(cuCtxSetCurrent(contexts[device]));
		for (int i = 0; i < BLOCK_COUNT; i++) {
			if (!blocks[i].start || blocks[i].device > device)
				continue;
			expect_block(i);
			marked_write(blocks[i].start, blocks[i].size_bytes,
				     10 * (uint64_t)i);
		}
	}
}

static void
replace_lost_blocks(void)
{
	contexts[0] = job_enter_primary(0);
	if (!blocks[SMALL].start)
		mark_block(SMALL, job_malloc(3000), 3000);
	if (!blocks[SPARE].start)
		mark_block(SPARE, job_malloc(PAGE), PAGE);
}

/* With the cap reached, two free pages that lie apart become a view. */
static void
set_up(void)
{
	contexts[0] = job_enter_primary(0);
	mark_block(SMALL, job_malloc(3000), 3000);
	void *parts[4];
	for (int i = 0; i < 4; i++)
		parts[i] = job_malloc_on(PAGE, NULL);
	for (int i = 0; i < 4; i += 2)
		OK(cudaFreeAsync(parts[i], NULL));
	uint64_t unmap_count = simgpu_call_count("cuMemUnmap");
	mark_block(IN_VIEW, job_malloc_on(2 * PAGE, NULL), 2 * PAGE);
	struct simgpu_objects objects;
	simgpu_count_objects(&objects);
	EQUAL(objects.mappings, objects.handles + 2);
	EQUAL(simgpu_call_count("cuMemUnmap"), unmap_count);
	for (int i = 1; i < 4; i += 2)
		OK(cudaFreeAsync(parts[i], NULL));

	contexts[1] = job_enter_primary(1);
	OK(cuCtxEnablePeerAccess(contexts[0], 0));
	mark_block(ON_PEER, job_malloc(PAGE), PAGE);
}

static void
make_waking_call(void)
{
	OK(cuCtxSetCurrent(contexts[0]));
	expect_block(IN_VIEW);
}

static void
free_spare(void)
{
	OK(cuCtxSetCurrent(contexts[0]));
	OK(cuMemFree((uintptr_t)blocks[SPARE].start));
	blocks[SPARE].start = NULL;
	OK(job_release());
}

/* The stream-ordered block outlives it. */
static void
reset_first_card(void)
{
	OK(cuDevicePrimaryCtxReset(0));
	blocks[SMALL].start = blocks[SPARE].start = NULL;
}

static void
fork_a_child(void)
{
	pid_t child = fork();
	if (child == 0) {
		uint8_t byte;
		EQUAL(cuMemcpyDtoH(&byte, (uintptr_t)blocks[SMALL].start, 1),
		      CUDA_ERROR_NOT_INITIALIZED);
		EQUAL(cuMemFree((uintptr_t)blocks[SMALL].start),
		      CUDA_ERROR_NOT_INITIALIZED);
		_exit(0);
	}
	int status;
	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);
}

static void
exit_normally(void)
{
	exit(0);
}

static void
send_signal(void)
{
	kill(getpid(), mishap->signal);
}

static const struct mishap mishaps[] = {
	{"shortage", .error = CUDA_ERROR_OUT_OF_MEMORY},
	{"error", .error = CUDA_ERROR_UNKNOWN},
	{"lasting_error", .error = CUDA_ERROR_UNKNOWN, .lasts = true},
	{"outage", .error = CUDA_ERROR_UNKNOWN, .hits_all = true},
	{"host_failure", .hits_host = true},
	{"call", .act = make_waking_call},
	{"free", .act = free_spare},
	{"reset", .act = reset_first_card},
	{"fork", .act = fork_a_child},
	{"exit", .act = exit_normally},
	{"sigterm", .act = send_signal, .signal = SIGTERM},
	{"sigkill", .act = send_signal, .signal = SIGKILL},
};

static void *
act(void *unused)
{
	is_actor = true;
	mishap->act();
	has_acted = true;
	return unused;
}

/* The other thread may need a lock of this one's, so it gets only a start. */
static void
start_actor(void)
{
	has_acted = false;
	OK(pthread_create(&actor, NULL, act, NULL));
	has_actor = true;
	for (int ms = 0; ms < 2 && !has_acted; ms++)
		job_sleep_ms(1);
}

/* No other thread can tell such a call from the next, and none can be left. */
static bool
is_threads_own(const char *call)
{
	return !strcmp(call, "cuCtxGetCurrent") ||
	       !strcmp(call, "cuCtxPushCurrent") ||
	       !strcmp(call, "cuCtxPopCurrent") ||
	       !strcmp(call, "cuThreadExchangeStreamCaptureMode");
}

static CUresult
intercept(const char *call)
{
	bool is_lasting = mishap->lasts || mishap->hits_all;
	if (!is_armed || is_actor ||
	    (is_threads_own(call) && (mishap->act || is_lasting)))
		return CUDA_SUCCESS;
	const char *failing = failing_call;
	if (--calls_left != 0)
		return failing && (mishap->hits_all || !strcmp(call, failing))
			       ? mishap->error
			       : CUDA_SUCCESS;
	if (mishap->act)
		start_actor();
	if (is_lasting)
		failing_call = call;
	return mishap->error;
}

static uint64_t
arm_host(uint64_t nth)
{
	uint64_t (*arm)(uint64_t) = dlsym(RTLD_DEFAULT, "host_failure_arm");
	CHECK(arm);
	return arm(nth);
}

/* It needs no context, so that a reset cannot fail it. */
static CUresult
wake(void)
{
	CUdeviceptr address;
	CUresult result = cuMemAddressReserve(&address, PAGE, 0, 0, 0);
	is_armed = false;
	if (result == CUDA_SUCCESS)
		OK(cuMemAddressFree(address, PAGE));
	return result;
}

/* Gives whether it has come to that point. */
static bool
sleep_and_wake(uint64_t point)
{
	uint64_t host_count = mishap->hits_host ? arm_host(point) : 0;
	calls_left = (int64_t)point;
	failing_call = NULL;
	is_armed = point > 0 && !mishap->hits_host;
	bool has_slept = self_sleep();
	/* Otherwise only the job's own call, which comes last, may fail. */
	if (wake() != CUDA_SUCCESS) {
		CHECK(failing_call || (mishap->error && calls_left == 0));
		OK(wake());
	}
	bool has_come = point > 0 && calls_left <= 0;
	if (mishap->hits_host)
		has_come = point > 0 && arm_host(0) - host_count >= point;
	CHECK(has_slept || has_come);
	if (has_come && mishap->act) {
		EVENTUALLY(has_actor);
		OK(pthread_join(actor, NULL));
		has_actor = false;
	}
	return has_come;
}

/* Each context has a module. */
static void
expect_no_leak(uint64_t unforked_before)
{
	for (int i = 0; i < BLOCK_COUNT; i++)
		if (blocks[i].start)
			OK(cuMemFree((uintptr_t)blocks[i].start));
	EVENTUALLY(job_release() == VRAMPOOL_OK &&
		   job_stats(0).held_bytes == 0);
	EQUAL(unforked_bytes(), unforked_before);
	struct simgpu_objects objects;
	simgpu_count_objects(&objects);
	EQUAL(objects.handles + objects.mappings + objects.reservations, 0);
	EQUAL(objects.allocations, contexts[1] ? 2 : 1);
	for (int device = 0; device < 2 && contexts[device]; device++) {
		EQUAL(job_stats(device).held_bytes, 0);
		EQUAL(job_stats(device).sleeping_bytes, 0);
		OK(cuCtxSetCurrent(contexts[device]));
		job_malloc(10 * MIB);
	}
}

static uint64_t
read_argument(void)
{
	size_t length = strcspn(job_argument, ":");
	for (size_t i = 0; i < sizeof(mishaps) / sizeof(*mishaps); i++)
		if (strlen(mishaps[i].name) == length &&
		    !strncmp(mishaps[i].name, job_argument, length))
			mishap = &mishaps[i];
	CHECK(mishap);
	return strtoull(job_argument + length + 1, NULL, 10);
}

JOB(a_mishap_at_each_point)
{
	uint64_t stride = read_argument();
	simgpu_intercept(intercept);
	set_up();
	uint64_t unforked_before = unforked_bytes();
	sleep_and_wake(0);
	uint64_t point = 1;
	for (bool has_come = true; has_come; point += stride) {
		fprintf(stderr, "%llu ", (unsigned long long)point);
		replace_lost_blocks();
		has_come = sleep_and_wake(point);
		contexts[0] = job_enter_primary(0);
		expect_intact();
	}
	printf("%llu\n", (unsigned long long)(point - stride - 1));
	/* What the driver would not take back for a while stays charged. */
	if (!mishap->lasts && !mishap->hits_all)
		expect_no_leak(unforked_before);
	EQUAL(unforked_bytes(), unforked_before);
}

static void
read_at_exit(void)
{
	OK(cuCtxSetCurrent(contexts[0]));
	expect_block(SPARE);
}

/* Under its group's limit, a job has room only if the last one has left it. */
static _Noreturn void
run_first_sleep(uint64_t point)
{
	if (mishap->act == exit_normally)
		atexit(read_at_exit);
	simgpu_intercept(intercept);
	EQUAL(simgpu_used_bytes(0), 0);
	contexts[0] = job_enter_primary(0);
	OK(cudaFree(job_malloc(10 * MIB)));
	mark_block(SPARE, job_malloc(PAGE), PAGE);
	uint64_t unforked_before = unforked_bytes();
	if (!sleep_and_wake(point))
		_exit(NOT_REACHED);
	while (mishap->signal)
		pause();
	expect_intact();
	CHECK(self_sleep());
	expect_intact();
	if (!mishap->lasts && !mishap->hits_all)
		expect_no_leak(unforked_before);
	_exit(0);
}

/* A first sleep also makes the trial copy, so each point needs a new job. */
JOB(a_mishap_at_each_point_of_a_first_sleep)
{
	uint64_t stride = read_argument();
	for (uint64_t point = 1;; point += stride) {
		fprintf(stderr, "%llu ", (unsigned long long)point);
		pid_t child = fork();
		if (child == 0)
			run_first_sleep(point);
		int status;
		EQUAL(waitpid(child, &status, 0), child);
		if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_REACHED) {
			printf("%llu\n", (unsigned long long)point - 1);
			return;
		}
		EQUAL(status, mishap->signal);
	}
}
