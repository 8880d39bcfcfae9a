#include "calls.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "capture.h"
#include "context.h"
#include "counts.h"
#include "settings.h"

#define POLL_NS 200000
#define NS_PER_SECOND 1000000000

const struct row_facts call_rows[ROW_COUNT] = {
#define ROW(form, name, suffix, since, rules, ...) {"cu" #name, since, rules},
#include "../entry_points.inc"
#undef ROW
};

/* The rows of one name share it. Calls write it only while it is armed. */
struct failure {
	_Atomic uint64_t calls_left; /* Up to the one that fails, or 0. */
	_Atomic CUresult error;
};

_Thread_local struct caller caller;
struct simgpu_objects live_objects;
atomic_int call_obstacle_count = 1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_once_t prepared = PTHREAD_ONCE_INIT;
static bool early_settings_good;
static atomic_bool ready;
static atomic_bool forked;

static struct failure failures[ROW_COUNT];
static struct failure *failure_of[ROW_COUNT];
static simgpu_interceptor *_Atomic current_interceptor;

/* The rows of one name are together. Gives ROW_COUNT for an unknown one. */
static enum row
first_row_named(const char *name)
{
	enum row row = 0;
	while (row < ROW_COUNT && strcmp(call_rows[row].name, name) != 0)
		row++;
	return row;
}

static void
arm_failure(enum row row, uint64_t nth, CUresult error)
{
	call_obstacle_count++;
	failure_of[row]->error = error;
	failure_of[row]->calls_left = nth;
}

static bool
is_due(struct failure *failure)
{
	uint64_t left = failure->calls_left;
	while (left && !atomic_compare_exchange_weak(&failure->calls_left,
						     &left, left - 1))
		;
	return left == 1;
}

static bool
accept_failure(char *item)
{
	enum row row = first_row_named(strsep(&item, ":"));
	uint64_t nth;
	uint64_t error = CUDA_ERROR_OUT_OF_MEMORY;
	if (row == ROW_COUNT || !item ||
	    !settings_parse_number(strsep(&item, ":"), &nth))
		return false;
	if (item && !settings_parse_number(item, &error))
		return false;
	if (!nth || !error || error > CUDA_ERROR_UNKNOWN)
		return false;
	arm_failure(row, nth, (CUresult)error);
	return true;
}

static void
prepare(void)
{
	for (int row = 0; row < ROW_COUNT; row++)
		failure_of[row] =
			&failures[first_row_named(call_rows[row].name)];
	early_settings_good = settings_read_early();
	early_settings_good &= settings_read_list(
		"SIMGPU_FAIL", accept_failure,
		"CALL:NTH or CALL:NTH:CODE, such as cuMemCreate:3");
}

void
driver_lock(void)
{
	pthread_mutex_lock(&lock);
}

void
driver_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void
driver_sleep(void)
{
	/* NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions): callers loop
	 */
	pthread_cond_wait(&changed, &lock);
}

void
driver_sleep_briefly(void)
{
	struct timespec until;
	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_nsec += POLL_NS;
	until.tv_sec += until.tv_nsec / NS_PER_SECOND;
	until.tv_nsec %= NS_PER_SECOND;
	/* NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions): as above */
	pthread_cond_timedwait(&changed, &lock, &until);
}

void
driver_wake(void)
{
	pthread_cond_broadcast(&changed);
}

/* The child never takes the lock, which another thread may have held. */
static void
disown_in_child(void)
{
	forked = true;
	call_obstacle_count++;
	ready = false;
}

static void
watch_forks(void)
{
	pthread_atfork(NULL, NULL, disown_in_child);
}

CUresult
driver_start(CUresult (*start)(void))
{
	static pthread_once_t watching = PTHREAD_ONCE_INIT;
	static bool started;
	static CUresult result = CUDA_ERROR_INVALID_VALUE;

	pthread_once(&prepared, prepare);
	pthread_once(&watching, watch_forks);
	if (forked)
		return CUDA_ERROR_NOT_INITIALIZED;
	driver_lock();
	if (!started && early_settings_good) {
		result = start();
		ready = result == CUDA_SUCCESS;
		call_obstacle_count -= ready;
	}
	started = true;
	driver_unlock();
	return result;
}

bool
driver_is_ready(void)
{
	return ready;
}

static unsigned
waiting_rules(void)
{
	return settings.vmm_waits ? WAITS | VMM_WAITS : WAITS;
}

static CUresult
check_locked(unsigned rules)
{
	struct context *context;
	if (rules & CONTEXT)
		TRY(context_find_usable(NULL, &context));
	return rules & UNSAFE ? capture_check_unsafe_call() : CUDA_SUCCESS;
}

__attribute__((noinline)) static CUresult
lock_and_check(unsigned rules)
{
	driver_lock();
	if (rules & waiting_rules())
		watch_call();
	CUresult result = check_locked(rules);
	if (result != CUDA_SUCCESS)
		driver_unlock();
	return result;
}

CUresult
call_enter(enum row row, bool per_thread_default)
{
	struct caller *self = caller_self();
	if (!self->id) {
		pthread_once(&prepared, prepare);
		self->id = unique_id();
	}
	counts_add(self, row);
	if (is_due(failure_of[row]))
		return failure_of[row]->error;
	simgpu_interceptor *interceptor = current_interceptor;
	if (interceptor)
		TRY(interceptor(call_rows[row].name));

	unsigned rules = call_rows[row].rules;
	if (call_rows[row].since > settings.driver_version)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (rules & ANYTIME)
		return CUDA_SUCCESS;
	if (!ready)
		return CUDA_ERROR_NOT_INITIALIZED;
	if (self->in_host_function)
		return CUDA_ERROR_NOT_PERMITTED;
	if ((rules & VMM && settings.denied & DENY_VMM) ||
	    (rules & POOLS && settings.denied & DENY_POOLS))
		return CUDA_ERROR_NOT_SUPPORTED;
	self->row = row;
	self->per_thread_default = per_thread_default;
	return rules & UNLOCKED ? CUDA_SUCCESS : lock_and_check(rules);
}

void
call_leave(enum row row)
{
	if (!(call_rows[row].rules & (ANYTIME | UNLOCKED)))
		driver_unlock();
}

static enum row
known_row(const char *name)
{
	pthread_once(&prepared, prepare);
	enum row row = first_row_named(name);
	if (row == ROW_COUNT) {
		say("there is no driver call named %s", name);
		abort();
	}
	return row;
}

static bool
is_newest_of_its_name(enum row row)
{
	return row + 1 == ROW_COUNT || failure_of[row + 1] != failure_of[row];
}

/* Over all the rows that have this one's name. */
static uint64_t
count_of_name(enum row row)
{
	enum row each = (enum row)(failure_of[row] - failures);
	uint64_t count = counts_sum(each);
	while (!is_newest_of_its_name(each))
		count += counts_sum(++each);
	return count;
}

uint64_t
simgpu_call_count(const char *name)
{
	return count_of_name(known_row(name));
}

void
simgpu_fail_call(const char *name, uint64_t nth, CUresult error)
{
	arm_failure(known_row(name), nth, error);
}

void
simgpu_intercept(simgpu_interceptor *interceptor)
{
	call_obstacle_count++;
	current_interceptor = interceptor;
}

static uint64_t
count_with_rule(unsigned rule)
{
	pthread_once(&prepared, prepare);
	uint64_t count = 0;
	for (enum row row = 0; row < ROW_COUNT; row++) {
		/* A name follows the rules of its newest ABI. */
		if (is_newest_of_its_name(row) && call_rows[row].rules & rule)
			count += count_of_name(row);
	}
	return count;
}

uint64_t
simgpu_memory_call_count(void)
{
	return count_with_rule(MEMORY);
}

uint64_t
simgpu_wait_call_count(void)
{
	return count_with_rule(waiting_rules());
}

void
calls_write_counts(FILE *out)
{
	const char *comma = "";
	for (enum row row = 0; row < ROW_COUNT; row++) {
		uint64_t count =
			is_newest_of_its_name(row) ? count_of_name(row) : 0;
		if (count) {
			fprintf(out, "%s\"%s\":%" PRIu64, comma,
				call_rows[row].name, count);
			comma = ",";
		}
	}
}
