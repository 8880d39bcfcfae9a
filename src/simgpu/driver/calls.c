#include "calls.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "capture.h"
#include "context.h"
#include "settings.h"

#define POLL_NS 200000
#define NS_PER_SECOND 1000000000

const struct row_facts call_rows[ROW_COUNT] = {
#define ROW(form, name, suffix, since, rules, ...) {"cu" #name, since, rules},
#include "../entry_points.inc"
#undef ROW
};

/* Each has a cache line, so that unlocked calls do not slow each other. */
struct tally {
	_Alignas(64) _Atomic uint64_t count;
	_Atomic uint64_t failing_count; /* The call that fails, or 0. */
	_Atomic CUresult failure;
};

_Thread_local struct caller caller;
struct simgpu_objects live_objects;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_once_t prepared = PTHREAD_ONCE_INIT;
static bool early_settings_good;
static atomic_bool ready;
static atomic_bool forked;

/* The rows of one name share the tally of the first. */
static struct tally tallies[ROW_COUNT];
static struct tally *tally_of[ROW_COUNT];

static struct tally *
find_tally(const char *name)
{
	for (int row = 0; row < ROW_COUNT; row++) {
		if (strcmp(call_rows[row].name, name) == 0)
			return &tallies[row];
	}
	return NULL;
}

static void
arm_failure(struct tally *tally, uint64_t nth, CUresult error)
{
	tally->failure = error;
	tally->failing_count = nth ? tally->count + nth : 0;
}

static bool
accept_failure(char *item)
{
	struct tally *tally = find_tally(strsep(&item, ":"));
	uint64_t nth;
	uint64_t error = CUDA_ERROR_OUT_OF_MEMORY;
	if (!tally || !item || !settings_parse_number(strsep(&item, ":"), &nth))
		return false;
	if (item && !settings_parse_number(item, &error))
		return false;
	if (!nth || !error || error > CUDA_ERROR_UNKNOWN)
		return false;
	arm_failure(tally, nth, (CUresult)error);
	return true;
}

static void
prepare(void)
{
	for (int row = 0; row < ROW_COUNT; row++)
		tally_of[row] = find_tally(call_rows[row].name);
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
	if (!started && early_settings_good)
		result = start();
	started = true;
	ready = result == CUDA_SUCCESS;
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

CUresult
call_enter(enum row row, bool per_thread_default)
{
	struct caller *self = &caller;
	if (!self->id) {
		pthread_once(&prepared, prepare);
		self->id = unique_id();
	}
	struct tally *tally = tally_of[row];
	if (atomic_fetch_add_explicit(&tally->count, 1, memory_order_relaxed) +
		    1 ==
	    tally->failing_count)
		return tally->failure;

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
	if (rules & UNLOCKED)
		return CUDA_SUCCESS;

	driver_lock();
	if (rules & waiting_rules())
		watch_call();
	CUresult result = check_locked(rules);
	if (result != CUDA_SUCCESS)
		driver_unlock();
	return result;
}

void
call_leave(enum row row)
{
	if (!(call_rows[row].rules & (ANYTIME | UNLOCKED)))
		driver_unlock();
}

static struct tally *
named_tally(const char *name)
{
	pthread_once(&prepared, prepare);
	struct tally *tally = find_tally(name);
	if (!tally) {
		say("there is no driver call named %s", name);
		abort();
	}
	return tally;
}

uint64_t
simgpu_call_count(const char *name)
{
	return named_tally(name)->count;
}

void
simgpu_fail_call(const char *name, uint64_t nth, CUresult error)
{
	arm_failure(named_tally(name), nth, error);
}

static uint64_t
count_with_rule(unsigned rule)
{
	pthread_once(&prepared, prepare);
	uint64_t count = 0;
	for (int row = 0; row < ROW_COUNT; row++) {
		/* A name follows the rules of its newest ABI. */
		bool newest = row + 1 == ROW_COUNT ||
			      tally_of[row + 1] != tally_of[row];
		if (newest && call_rows[row].rules & rule)
			count += tally_of[row]->count;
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
	for (int row = 0; row < ROW_COUNT; row++) {
		uint64_t count = tallies[row].count;
		if (count) {
			fprintf(out, "%s\"%s\":%" PRIu64, comma,
				call_rows[row].name, count);
			comma = ",";
		}
	}
}
