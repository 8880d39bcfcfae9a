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
#include "driver/capture.h"
#include "frameworks/adapter.h"
#include "frameworks/environment.h"
#include "frameworks/gil.h"
#include "process/lifecycle.h"
#include "reclaim/retry.h"
#include "routes/malloc.h"
#include "stats/holders.h"

#define LOOK_INTERVAL_MS 200

/* After a device's first request, so that even a short job is seen. */
#define EARLY_LOOKS 10
#define EARLY_INTERVAL_MS 5

#define PLEA_PATIENCE_MS 200
#define PLEA_POLL_US 200

/* Another thread's wish to have caches emptied. */
struct plea {
	uint64_t serial;
	uint64_t deadline_ms; /* Nobody waits after this, so nothing is done. */
	struct device *device;
	enum framework spared;
	uint64_t lacking_bytes;
	bool is_for_neighbour;
};

static atomic_bool has_started;
static atomic_bool is_running;
static atomic_bool is_read_posted;
static atomic_uint wakes;
static atomic_int early_looks;

static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER; /* One plea. */
static pthread_mutex_t plea_lock = PTHREAD_MUTEX_INITIALIZER;
static struct plea latest_plea; /* Guarded by plea_lock. */
static _Atomic uint64_t answered_serial;
static _Atomic uint64_t granted_serial;

static void
wake(void)
{
	wakes++;
	syscall(SYS_futex, &wakes, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void
doze(unsigned seen_wakes, long duration_ms)
{
	struct timespec limit = {0, duration_ms * 1000000};
	syscall(SYS_futex, &wakes, FUTEX_WAIT_PRIVATE, seen_wakes, &limit, NULL,
		0);
}

static void
sum_by_framework(const struct usage *usage, struct share *taken)
{
	memset(taken, 0, FRAMEWORK_COUNT * sizeof(*taken));
	for (int i = 0; i < HOLDER_LIMIT; i++) {
		const struct share *share = &usage->holders[i];
		enum framework framework =
			share->allocations > 0
				? bridge_framework_of(holders_names[i])
				: FRAMEWORK_NONE;
		if (framework == FRAMEWORK_NONE)
			continue;
		taken[framework].live_bytes += share->live_bytes;
		taken[framework].peak_live_bytes += share->peak_live_bytes;
		taken[framework].allocations += share->allocations;
	}
}

void
cooperate_recall(struct device *device, const struct usage *usage,
		 struct framework_figures *figures)
{
	struct share taken[FRAMEWORK_COUNT];
	sum_by_framework(usage, taken);
	bridge_recall(&device->bridge, taken, figures);
}

enum framework
cooperate_caller(void)
{
	return bridge_framework_of(
		holders_names[holders_origin(ROUTE_MALLOC).holder]);
}

/* Only a framework that has had memory on a device is asked about it. */
static bool
find_users(void)
{
	bool is_any = false;
	for (struct device *device = device_first(); device;
	     device = device->next) {
		struct pool_figures figures;
		struct share taken[FRAMEWORK_COUNT];
		pool_read_figures(device->pool, false, &figures);
		sum_by_framework(&figures.usage, taken);
		for (int i = 0; i < FRAMEWORK_COUNT; i++)
			if (taken[i].allocations > 0)
				device->framework_users |= 1U << i;
		is_any |= device->framework_users != 0;
	}
	return is_any;
}

static bool
is_user(const struct device *device, enum framework framework)
{
	return device->framework_users >> framework & 1;
}

/* Returns what emptying the caches that were read could give back. */
static uint64_t
read_device(struct device *device, enum framework spared, bool is_thorough)
{
	uint64_t bytes = 0;
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
		if (i != spared && is_user(device, i))
			bytes += bridge_read(&device->bridge, i, is_thorough);
	return bytes;
}

static bool
empty_device(struct device *device, enum framework spared, const char *reason)
{
	uint64_t bytes = 0;
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
		if (i != spared && is_user(device, i))
			bytes += bridge_empty(&device->bridge, i);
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
	return !request_is_under_way() && !capture_is_under_way();
}

static uint64_t
read_all(bool is_thorough)
{
	uint64_t bytes = 0;
	for (struct device *device = device_first(); device;
	     device = device->next)
		bytes += read_device(device, FRAMEWORK_NONE, is_thorough);
	return bytes;
}

/* Call just after read_all(). PyTorch empties all its devices at once. */
static bool
empty_if_idle(int64_t quiet_ms, const char *reason)
{
	for (struct device *device = device_first(); device;
	     device = device->next)
		if (device->framework_users &&
		    (bridge_quiet_ms(&device->bridge) < (uint64_t)quiet_ms ||
		     !bridge_device_is_idle(&device->bridge)))
			return false;
	bool has_emptied = false;
	for (struct device *device = device_first(); device;
	     device = device->next)
		has_emptied |= empty_device(device, FRAMEWORK_NONE, reason);
	return has_emptied;
}

static void
check_takeover(struct device *device)
{
	static atomic_uint warned;
	struct framework_figures figures[FRAMEWORK_COUNT];
	bridge_recall(&device->bridge, (struct share[FRAMEWORK_COUNT]){{0}},
		      figures);
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++) {
		const char *setting = environment_takeover_setting(i);
		if (setting && figures[i].name && !figures[i].is_uncached &&
		    !(atomic_fetch_or(&warned, 1U << i) >> i & 1))
			message(LEVEL_WARN,
				"POOL_FRAMEWORK=takeover has no effect on %s, whose allocator is %s; start the job with %s, and let it keep that",
				figures[i].name, figures[i].allocator, setting);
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
		for (struct device *device = device_first(); device;
		     device = device->next)
			check_takeover(device);
}

static void
look_last(void)
{
	if (find_users())
		look(true);
	/* Python will kill itself by the signal, and no destructor will run. */
	if (gate_was_interrupted())
		process_finish();
}

static bool
grant(const struct plea *plea)
{
	if (clock_now_ms() >= plea->deadline_ms || capture_is_under_way())
		return false;
	if (plea->is_for_neighbour) {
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
	return read_device(plea->device, plea->spared, false) >=
		       plea->lacking_bytes &&
	       empty_device(plea->device, plea->spared, "for another library");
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
	if (gate_is_closed() || !may_read() || !find_users())
		return 0;
	for (struct device *device = device_first(); device;
	     device = device->next)
		if (is_user(device, FRAMEWORK_PYTORCH))
			bridge_read(&device->bridge, FRAMEWORK_PYTORCH, false);
	return 0;
}

/* One at a time, since a blocked main thread would let Python's queue fill. */
static void
post_read(void)
{
	if (!atomic_exchange(&is_read_posted, true) &&
	    !gate_post(read_pytorch_on_main_thread))
		is_read_posted = false;
}

static void
take_turn(void)
{
	pthread_mutex_lock(&plea_lock);
	struct plea plea = latest_plea;
	pthread_mutex_unlock(&plea_lock);

	if (find_users() && gate_enter()) {
		if (plea.serial == answered_serial)
			look(false);
		else if (grant(&plea))
			granted_serial = plea.serial;
		if (bridge_could_deadlock(FRAMEWORK_PYTORCH))
			post_read();
		gate_leave();
	}
	answered_serial = plea.serial;
}

static void *
run(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "vrampool-python");
	while (!gate_is_closed()) {
		unsigned seen_wakes = wakes;
		take_turn();
		bool is_early = early_looks > 0;
		early_looks -= is_early;
		doze(seen_wakes,
		     is_early ? EARLY_INTERVAL_MS : LOOK_INTERVAL_MS);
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
	bridge_read(&device->bridge, FRAMEWORK_PYTORCH, true);
	ladder_note_error(device, FRAMEWORK_PYTORCH, requested_bytes);
}

static void
start(void *(*look_up)(const char *name))
{
	pytorch_on_error = on_pytorch_error;
	if (settings.framework == MODE_IGNORE || !gate_open(look_up, look_last))
		return;
	has_started = is_running = true;
	pthread_t thread;
	int error = pthread_create(&thread, NULL, run, NULL);
	if (!error) {
		pthread_detach(thread);
		post_read();
		return;
	}
	is_running = false;
	message(LEVEL_WARN,
		"cannot start the thread that looks into frameworks (%s)",
		strerror(error));
}

void
cooperate_start(void)
{
	start(elf_startup_symbol);
}

static void *
global_symbol(const char *name)
{
	return dlsym(RTLD_DEFAULT, name);
}

void
cooperate_start_late(void)
{
	if (!has_started)
		start(global_symbol);
}

void
cooperate_note_first_use(void)
{
	early_looks = EARLY_LOOKS;
	if (!is_running)
		return;
	post_read();
	wake();
}

static bool
plead(struct plea plea)
{
	if (!clock_lock_within(&turn_lock, PLEA_PATIENCE_MS))
		return false;
	plea.deadline_ms = clock_now_ms() + PLEA_PATIENCE_MS;
	pthread_mutex_lock(&plea_lock);
	plea.serial = latest_plea.serial + 1;
	latest_plea = plea;
	pthread_mutex_unlock(&plea_lock);
	wake();
	while (answered_serial != plea.serial &&
	       clock_now_ms() < plea.deadline_ms)
		clock_sleep_us(PLEA_POLL_US);
	/* An emptying that is still under way may have done enough. */
	bool may_have_helped =
		granted_serial == plea.serial || answered_serial != plea.serial;
	pthread_mutex_unlock(&turn_lock);
	return may_have_helped;
}

static bool
has_cache_to_empty(struct device *device, enum framework spared)
{
	if (!is_running || gate_is_closed())
		return false;
	find_users();
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
		if (i != spared && is_user(device, i) &&
		    bridge_can_empty(&device->bridge, i))
			return true;
	return false;
}

bool
cooperate_reclaim(struct device *device, uint64_t lacking_bytes)
{
	if (!is_running)
		return false;
	enum framework caller = cooperate_caller();
	return has_cache_to_empty(device, caller) &&
	       plead((struct plea){.device = device,
				   .spared = caller,
				   .lacking_bytes = max_u64(lacking_bytes, 1)});
}

void
cooperate_reclaim_for_neighbour(struct device *device)
{
	if (settings.reclaim_ms >= 0 &&
	    has_cache_to_empty(device, FRAMEWORK_NONE))
		plead((struct plea){.device = device,
				    .is_for_neighbour = true});
}
