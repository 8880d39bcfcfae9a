#include "frameworks/monitor.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/elf.h"
#include "base/units.h"
#include "common/config.h"
#include "device/refusal.h"
#include "driver/capture.h"
#include "frameworks/adapter.h"
#include "frameworks/environment.h"
#include "frameworks/gil.h"
#include "frameworks/sampler.h"

#define LOOK_INTERVAL_MS 200

/* After a device's first request, so that even a short job is seen. */
#define EARLY_LOOKS 10
#define EARLY_INTERVAL_MS 5

#define FLUSH_LIMIT_MS 200
#define FLUSH_POLL_US 200

/* Another thread's request to have caches emptied. */
struct flush_request {
	uint64_t serial;
	uint64_t deadline_ms; /* Nobody waits after this, so nothing is done. */
	struct device *device;
	enum framework spared;
	uint64_t lacking_bytes;
	bool is_for_neighbour;
};

static void (*on_interrupt)(void);
static atomic_bool has_started;
static atomic_bool is_running;
static atomic_bool is_read_posted;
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
	syscall(SYS_futex, &wakes, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void
wait_for_wakeup(unsigned seen_wakes, long duration_ms)
{
	struct timespec limit = {0, duration_ms * 1000000};
	syscall(SYS_futex, &wakes, FUTEX_WAIT_PRIVATE, seen_wakes, &limit, NULL,
		0);
}

/* Only a framework that has had memory on a device is asked about it. */
static bool
find_users(void)
{
	bool is_any = false;
	DEVICE_FOR_EACH (device) {
		struct pool_stats pool;
		struct framework_stats stats[FRAMEWORK_COUNT];
		pool_sample_stats(device->pool, false, &pool);
		frameworks_read(&device->frameworks, &pool.counters, stats);
		is_any |= device->frameworks.users != 0;
	}
	return is_any;
}

static bool
is_user(const struct device *device, enum framework framework)
{
	return device->frameworks.users >> framework & 1;
}

/* Returns what emptying the caches that were read could give back. */
static uint64_t
read_device(struct device *device, enum framework spared, bool is_thorough)
{
	uint64_t bytes = 0;
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
		if (i != spared && is_user(device, i))
			bytes += sampler_read(&device->frameworks, i,
					      is_thorough);
	return bytes;
}

static bool
empty_device(struct device *device, enum framework spared, const char *reason)
{
	uint64_t bytes = 0;
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
		if (i != spared && is_user(device, i))
			bytes += sampler_empty(&device->frameworks, i);
	if (bytes > 0)
		message(LEVEL_EVENTS,
			"emptied a framework's cache on device %d %s, which gave back %s",
			device->ordinal, reason, units_bytes(bytes).text);
	return bytes > 0;
}

/*
 * A framework holds its allocator's mutex around a call to CUDA. To wait for
 * that with the GIL would stop every Python thread.
 */
static bool
may_read(void)
{
	return thread_plain_call_count == 0 && !capture_is_under_way();
}

static uint64_t
read_all(bool is_thorough)
{
	uint64_t bytes = 0;
	DEVICE_FOR_EACH (device)
		bytes += read_device(device, FRAMEWORK_NONE, is_thorough);
	return bytes;
}

/* Call just after read_all(). PyTorch empties all its devices at once. */
static bool
empty_if_idle(int64_t quiet_ms, const char *reason)
{
	DEVICE_FOR_EACH (device)
		if (device->frameworks.users &&
		    (frameworks_quiet_ms(&device->frameworks) <
			     (uint64_t)quiet_ms ||
		     !sampler_device_is_idle(&device->frameworks)))
			return false;
	bool has_emptied = false;
	DEVICE_FOR_EACH (device)
		has_emptied |= empty_device(device, FRAMEWORK_NONE, reason);
	return has_emptied;
}

static void
check_takeover(struct device *device)
{
	static atomic_uint warned;
	struct framework_stats stats[FRAMEWORK_COUNT];
	frameworks_read(&device->frameworks, &(struct counters){0}, stats);
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++) {
		const char *setting = environment_takeover_setting(i);
		if (setting && stats[i].allocator && !stats[i].is_uncached &&
		    !(atomic_fetch_or(&warned, 1U << i) >> i & 1))
			message(LEVEL_WARN,
				"POOL_FRAMEWORK=takeover has no effect on %s, whose allocator is %s; start the job with %s, and let it keep that",
				stats[i].name, stats[i].allocator, setting);
	}
}

static void
look(bool is_last)
{
	if (!may_read())
		return;
	uint64_t cached_bytes = read_all(is_last);
	if (!is_last && cached_bytes > 0 && settings.reclaim_ms >= 0)
		empty_if_idle(settings.reclaim_ms, "at idle");
	if (settings.framework == MODE_TAKEOVER)
		DEVICE_FOR_EACH (device)
			check_takeover(device);
}

static void
look_last(void)
{
	if (find_users())
		look(true);
	/* Python will kill itself by the signal, and no destructor will run. */
	if (gil_was_interrupted())
		on_interrupt();
}

static bool
run_flush(const struct flush_request *request)
{
	if (clock_now_ms() >= request->deadline_ms || capture_is_under_way())
		return false;
	if (request->is_for_neighbour) {
		/* The job need only be idle, as the pool understands that. */
		int64_t quiet_ms =
			settings.idle_ms >= 0 &&
					settings.idle_ms < settings.reclaim_ms
				? settings.idle_ms
				: settings.reclaim_ms;
		return may_read() && read_all(false) > 0 &&
		       empty_if_idle(quiet_ms, "for another process");
	}
	/* An emptying that does not help only does harm. */
	return read_device(request->device, request->spared, false) >=
		       request->lacking_bytes &&
	       empty_device(request->device, request->spared,
			    "for another library");
}

/*
 * The first read has PyTorch tell us of its errors, and our thread may come too
 * late for an early one. The main thread can also read where ours must not.
 */
static int
read_pytorch_on_main_thread(void *unused)
{
	(void)unused;
	is_read_posted = false;
	if (gil_is_closed() || !may_read() || !find_users())
		return 0;
	DEVICE_FOR_EACH (device)
		if (is_user(device, FRAMEWORK_PYTORCH))
			sampler_read(&device->frameworks, FRAMEWORK_PYTORCH,
				     false);
	return 0;
}

/* One at a time, since a blocked main thread would let Python's queue fill. */
static void
post_read(void)
{
	if (!atomic_exchange(&is_read_posted, true) &&
	    !gil_post(read_pytorch_on_main_thread))
		is_read_posted = false;
}

static void
run_once(void)
{
	mutex_lock(&request_lock);
	struct flush_request request = latest_request;
	mutex_unlock(&request_lock);

	if (find_users() && gil_enter()) {
		if (request.serial == answered_serial)
			look(false);
		else if (run_flush(&request))
			flushed_serial = request.serial;
		if (sampler_could_deadlock(FRAMEWORK_PYTORCH))
			post_read();
		gil_leave();
	}
	answered_serial = request.serial;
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
		wait_for_wakeup(seen_wakes, is_early ? EARLY_INTERVAL_MS
						     : LOOK_INTERVAL_MS);
	}
	is_running = false;
	return NULL;
}

static void
on_pytorch_error(int ordinal, uint64_t requested_bytes)
{
	struct device *device = device_find(ordinal);
	if (!device || process_state != PROCESS_ACTIVE)
		return;
	sampler_read(&device->frameworks, FRAMEWORK_PYTORCH, true);
	refusal_note_error(device, FRAMEWORK_PYTORCH, requested_bytes);
}

static void
start(void *(*look_up)(const char *name))
{
	pytorch_on_error = on_pytorch_error;
	if (settings.framework == MODE_IGNORE || !gil_open(look_up, look_last))
		return;
	has_started = is_running = true;
	int error = thread_spawn(run);
	if (!error) {
		post_read();
		return;
	}
	is_running = false;
	message(LEVEL_WARN,
		"cannot start the thread that looks into frameworks (%s)",
		strerror(error));
}

void
monitor_start(void (*interrupted)(void))
{
	on_interrupt = interrupted;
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
}

void
monitor_note_first_use(void)
{
	early_looks = EARLY_LOOKS;
	if (!is_running)
		return;
	post_read();
	wake();
}

static bool
request_flush(struct flush_request request)
{
	if (!mutex_lock_within(&requester_lock, FLUSH_LIMIT_MS))
		return false;
	request.deadline_ms = clock_now_ms() + FLUSH_LIMIT_MS;
	mutex_lock(&request_lock);
	request.serial = latest_request.serial + 1;
	latest_request = request;
	mutex_unlock(&request_lock);
	wake();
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
has_cache_to_empty(struct device *device, enum framework spared)
{
	if (!is_running || gil_is_closed())
		return false;
	find_users();
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
		if (i != spared && is_user(device, i) &&
		    sampler_can_empty(&device->frameworks, i))
			return true;
	return false;
}

bool
monitor_flush(struct device *device, uint64_t lacking_bytes)
{
	if (!is_running)
		return false;
	enum framework caller = holders_framework_of_caller();
	return has_cache_to_empty(device, caller) &&
	       request_flush((struct flush_request){
		       .device = device,
		       .spared = caller,
		       .lacking_bytes = max_u64(lacking_bytes, 1)});
}

void
monitor_flush_for_neighbour(struct device *device)
{
	if (settings.reclaim_ms >= 0 &&
	    has_cache_to_empty(device, FRAMEWORK_NONE))
		request_flush((struct flush_request){.device = device,
						     .is_for_neighbour = true});
}
