#include "frameworks/monitor.h"

#include <dlfcn.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/elf.h"
#include "base/futex.h"
#include "base/units.h"
#include "common/background_lock.h"
#include "common/config.h"
#include "driver/capture.h"
#include "frameworks/adapter.h"
#include "frameworks/arena_error.h"
#include "frameworks/emptying.h"
#include "frameworks/environment.h"
#include "frameworks/gil.h"
#include "frameworks/no_lines.h"
#include "frameworks/overridden.h"
#include "frameworks/sampler.h"

#define LOOK_INTERVAL_MS 200

/* After a device's first request, so that even a short job is seen. */
#define EARLY_LOOKS 10
#define EARLY_INTERVAL_MS 5

/* A reading may walk a whole cache, so it gets this small a part of the GIL. */
#define LOOK_SHARE_DIVISOR 200

#define FLUSH_LIMIT_MS 200
#define FLUSH_POLL_US 200
#define COMMAND_LIMIT_MS 2000

/* Another thread's request to have caches emptied. */
struct flush_request {
	uint64_t serial;
	uint64_t deadline_ms; /* Nobody waits after this, so nothing is done. */
	const char *reason;
	/* For another library. With no device, the job must be this quiet. */
	struct device *device;
	enum framework spared;
	uint64_t lacking_bytes;
	uint64_t quiet_ms;
};

static void (*on_interrupt)(void);
static atomic_bool has_started;
static atomic_bool is_running;
static atomic_uint wakes;
static atomic_int early_looks;

static struct mutex requester_lock = MUTEX(LOCK_TABLE); /* One at a time. */
static struct mutex request_lock = MUTEX(LOCK_LEAF);
static struct flush_request latest_request; /* Guarded by request_lock. */
static _Atomic uint64_t answered_serial;
static _Atomic uint64_t flushed_serial;

static void
wake(void)
{
	wakes++;
	futex_wake(&wakes, 1);
}

/* Only a framework that has had memory on a device is asked about it. */
static bool
find_polled(void)
{
	bool is_any = false;
	DEVICE_FOR_EACH (device) {
		struct framework_stats stats[FRAMEWORK_COUNT];
		emptying_read(device, stats);
		is_any |= device->frameworks.polled != 0;
	}
	return is_any;
}

static void
poll_device(struct device *device, enum framework spared)
{
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
		if (i != spared && device->frameworks.polled >> i & 1)
			sampler_read(&device->frameworks, i);
}

static bool
poll_all(void)
{
	if (!adapter_may_lock() || capture_is_under_way())
		return false;
	DEVICE_FOR_EACH (device)
		poll_device(device, FRAMEWORK_NONE);
	return true;
}

static bool
covers(const struct flush_request *request, enum framework framework)
{
	return request->device ? framework != request->spared
			       : emptying_suits_idle(framework);
}

static uint64_t
gain_bytes_of(struct device *device, const struct flush_request *request)
{
	struct framework_stats stats[FRAMEWORK_COUNT];
	emptying_read(device, stats);
	uint64_t bytes = 0;
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
		if (covers(request, i))
			bytes += emptying_gain_bytes(i, &stats[i]);
	return bytes;
}

static bool
empty_device(struct device *device, const struct flush_request *request)
{
	struct framework_stats before[FRAMEWORK_COUNT];
	struct framework_stats after[FRAMEWORK_COUNT];
	uint64_t total_bytes = 0;
	emptying_read(device, before);
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++) {
		if (!covers(request, i) ||
		    emptying_gain_bytes(i, &before[i]) == 0)
			continue;
		sampler_empty(&device->frameworks, i);
		if (device->frameworks.polled >> i & 1)
			sampler_read(&device->frameworks, i);
		emptying_read(device, after);
		uint64_t bytes = sub_saturating(before[i].now.held_bytes,
						after[i].now.held_bytes);
		frameworks_note_emptied(&device->frameworks, i, bytes);
		total_bytes += bytes;
	}
	if (total_bytes > 0)
		message(LEVEL_EVENTS,
			"emptied a framework's cache on device %d %s, which gave back %s",
			device->ordinal, request->reason,
			units_bytes(total_bytes).text);
	return total_bytes > 0;
}

static bool
run_flush(const struct flush_request *request)
{
	if (clock_now_ms() >= request->deadline_ms || capture_is_under_way())
		return false;
	if (request->device) {
		/* An emptying that does not help only does harm. */
		poll_device(request->device, request->spared);
		return gain_bytes_of(request->device, request) >=
			       request->lacking_bytes &&
		       emptying_finds_no_work() &&
		       empty_device(request->device, request);
	}

	/* PyTorch empties all its devices at once. */
	if (!poll_all())
		return false;
	find_polled();
	if (!emptying_finds_idle(request->quiet_ms))
		return false;
	bool has_emptied = false;
	DEVICE_FOR_EACH (device)
		has_emptied |= empty_device(device, request);
	return has_emptied;
}

static void
check_takeover(void)
{
	static atomic_uint warned;
	if (settings.framework != MODE_TAKEOVER)
		return;
	DEVICE_FOR_EACH (device) {
		struct framework_stats stats[FRAMEWORK_COUNT];
		emptying_read(device, stats);
		for (enum framework i = 0; i < FRAMEWORK_COUNT; i++) {
			const char *setting = environment_takeover_setting(i);
			if (!setting || !stats[i].allocator ||
			    stats[i].is_uncached ||
			    atomic_fetch_or(&warned, 1U << i) >> i & 1)
				continue;
			if (i == FRAMEWORK_PYTORCH &&
			    environment_has_memory_saver())
				message(LEVEL_WARN,
					"POOL_FRAMEWORK=takeover leaves PyTorch its own allocator, which torch_memory_saver needs");
			else
				message(LEVEL_WARN,
					"POOL_FRAMEWORK=takeover has no effect on %s, whose allocator is %s; start the job with %s, and let it keep that",
					stats[i].name, stats[i].allocator,
					setting);
		}
	}
}

static void
look_last(void)
{
	if (find_polled())
		poll_all();
	DEVICE_FOR_EACH (device) {
		struct pool_stats pool;
		pool_sample_stats(device->pool, false, &pool);
		frameworks_note_exit(&device->frameworks, &pool);
	}
	arena_error_check();
	check_takeover();
	no_lines_check_frameworks();
	overridden_check_floor();
	/* Python will kill itself by the signal, and no destructor will run. */
	if (gil_was_interrupted())
		on_interrupt();
}

static uint64_t
own_processor_us(void)
{
	return clock_read_us(CLOCK_THREAD_CPUTIME_ID);
}

static void
look_when_due(void)
{
	static uint64_t due_us;
	if (!find_polled() || (early_looks == 0 && clock_now_us() < due_us) ||
	    !gil_enter())
		return;
	uint64_t began_us = own_processor_us();
	poll_all();
	due_us = clock_now_us() +
		 (own_processor_us() - began_us) * LOOK_SHARE_DIVISOR;
	gil_leave();
}

static void
run_once(void)
{
	mutex_lock(&request_lock);
	struct flush_request request = latest_request;
	mutex_unlock(&request_lock);

	if (request.serial == answered_serial) {
		look_when_due();
	} else if (gil_enter()) {
		find_polled();
		if (run_flush(&request))
			flushed_serial = request.serial;
		gil_leave();
	}
	answered_serial = request.serial;
	check_takeover();
	no_lines_check_frameworks();
	overridden_check_floor();
}

static void *
run(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "vrampool-python");
	while (!gil_is_closed()) {
		unsigned seen_wakes = wakes;
		run_once();
		bool is_early = early_looks > 0;
		early_looks -= is_early;
		futex_wait(&wakes, seen_wakes,
			   is_early ? EARLY_INTERVAL_MS : LOOK_INTERVAL_MS);
	}
	is_running = false;
	return NULL;
}

static void
start(void *(*look_up)(const char *name))
{
	if (settings.framework == MODE_IGNORE || !gil_open(look_up, look_last))
		return;
	has_started = is_running = true;
	int error = thread_spawn(run);
	if (!error)
		return;
	is_running = false;
	message(LEVEL_WARN,
		"cannot start the thread that looks into frameworks (%s)",
		strerror(error));
}

void
monitor_start(void (*interrupted)(void))
{
	on_interrupt = interrupted;
	no_lines_check_mode();
	start(elf_startup_symbol);
}

static void *
global_symbol(const char *name)
{
	return dlsym(RTLD_DEFAULT, name);
}

void
monitor_start_late(void)
{
	if (!has_started)
		start(global_symbol);
	no_lines_check_python(has_started);
}

void
monitor_note_first_use(void)
{
	early_looks = EARLY_LOOKS;
	if (is_running)
		wake();
}

/* The caller holds requester_lock. */
static struct flush_request
post_request(struct flush_request request)
{
	request.deadline_ms = clock_now_ms() + FLUSH_LIMIT_MS;
	mutex_lock(&request_lock);
	request.serial = latest_request.serial + 1;
	latest_request = request;
	mutex_unlock(&request_lock);
	wake();
	return request;
}

static bool
request_flush(struct flush_request request)
{
	if (!mutex_lock_within(&requester_lock, FLUSH_LIMIT_MS))
		return false;
	request = post_request(request);
	while (answered_serial != request.serial &&
	       clock_now_ms() < request.deadline_ms)
		clock_sleep_us(FLUSH_POLL_US);
	/* An emptying that is still under way may have done enough. */
	bool may_have_helped = flushed_serial == request.serial ||
			       answered_serial != request.serial;
	mutex_unlock(&requester_lock);
	return may_have_helped;
}

static bool
has_python(void)
{
	return is_running && !gil_is_closed();
}

/* A framework that is polled may hold more than it was last seen to. */
static bool
may_gain(const struct flush_request *request)
{
	struct framework_stats stats[FRAMEWORK_COUNT];
	emptying_read(request->device, stats);
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
		if (covers(request, i) &&
		    request->device->frameworks.polled >> i & 1 &&
		    sampler_has_empty_call(i) && !stats[i].is_uncached)
			return !capture_has_happened();
	return gain_bytes_of(request->device, request) >=
	       request->lacking_bytes;
}

/* The requester does this waiting, so that our thread never waits for the GPU.
 */
static bool
await_no_work(void)
{
	uint64_t deadline_ms = clock_now_ms() + FLUSH_LIMIT_MS;
	while (!emptying_finds_no_work()) {
		if (clock_now_ms() >= deadline_ms)
			return false;
		clock_sleep_us(FLUSH_POLL_US);
	}
	return true;
}

static bool
flush_device(struct flush_request request)
{
	bool is_sure = gain_bytes_of(request.device, &request) >=
		       request.lacking_bytes;
	return may_gain(&request) && (!is_sure || await_no_work()) &&
	       request_flush(request);
}

bool
monitor_flush(struct device *device, uint64_t lacking_bytes)
{
	return has_python() &&
	       flush_device((struct flush_request){
		       .reason = "for another library",
		       .device = device,
		       .spared = holders_framework_of_caller(),
		       .lacking_bytes = max_u64(lacking_bytes, 1)});
}

void
monitor_flush_on_command(struct device *device)
{
	if (!has_python() ||
	    !flush_device((struct flush_request){.reason = "on command",
						 .device = device,
						 .spared = FRAMEWORK_NONE,
						 .lacking_bytes = 1}))
		return;
	/* A large cache takes longer, and the command reports what is left. */
	mutex_lock(&request_lock);
	uint64_t serial = latest_request.serial;
	mutex_unlock(&request_lock);
	struct backoff backoff = {.limit_ms = COMMAND_LIMIT_MS};
	while (answered_serial < serial && background_interruptions == 0 &&
	       backoff_sleep(&backoff))
		;
}

uint64_t
monitor_emptiable_bytes(struct device *device)
{
	struct flush_request request = {.device = device,
					.spared = FRAMEWORK_NONE};
	return has_python() ? gain_bytes_of(device, &request) : 0;
}

const char *
monitor_why_unemptied(enum framework framework,
		      const struct framework_stats *stats)
{
	if (framework_is_arena(stats))
		return "an arena never shrinks";
	if (settings.framework == MODE_IGNORE)
		return "the job has POOL_FRAMEWORK=ignore";
	if (!has_python())
		return "the job does not run Python";
	const char *obstacle = emptying_obstacle(framework, stats);
	return obstacle                    ? obstacle
	       : !emptying_finds_no_work() ? "the job has work on the GPU"
					   : "Python is busy";
}

void
monitor_flush_for_neighbour(void)
{
	struct flush_request request = {.reason = "for another process"};
	if (emptying_is_due(has_python(), true, &request.quiet_ms) &&
	    has_python())
		request_flush(request);
}

void
monitor_flush_at_idle(void)
{
	static uint64_t next_ms;
	struct flush_request request = {.reason = "at idle"};
	if (clock_now_ms() < next_ms ||
	    !emptying_is_due(has_python(), false, &request.quiet_ms) ||
	    !has_python() || !mutex_lock_within(&requester_lock, 0))
		return;
	next_ms = post_request(request).deadline_ms;
	mutex_unlock(&requester_lock);
}
