#include "process/background.h"

#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/elf.h"
#include "base/units.h"
#include "budget/wakeup.h"
#include "device/overhead.h"
#include "device/refusal.h"
#include "frameworks/monitor.h"
#include "log/log.h"
#include "log/state_file.h"
#include "log/trace.h"
#include "process/lifecycle.h"
#include "reclaim/neighbours.h"
#include "reclaim/release.h"

/*
 * The thread looks at a counter that requests raise, so they need not read the
 * clock or wake it. It looks this many times per idle period.
 */
#define LOOKS_PER_PERIOD 8
#define SHORTEST_TICK_MS 2
#define LONGEST_TICK_MS 250

#define STATE_INTERVAL_MS 500

static uint64_t
tick_ms(void)
{
	if (settings.idle_ms < 0)
		return LONGEST_TICK_MS;
	return max_u64(min_u64((uint64_t)settings.idle_ms / LOOKS_PER_PERIOD,
			       LONGEST_TICK_MS),
		       SHORTEST_TICK_MS);
}

static void
look_at(struct device *device, uint64_t now_ms)
{
	refusal_settle(device, false);
	company_serve(device, now_ms, monitor_flush_for_neighbour);
	uint64_t activity = pool_activity(device->pool);
	if (activity != device->seen_activity) {
		device->seen_activity = activity;
		device->quiet_since_ms = now_ms;
	} else if (settings.idle_ms >= 0 &&
		   now_ms - device->quiet_since_ms >=
			   (uint64_t)settings.idle_ms) {
		upkeep_when_idle(device);
	}
}

static void *
run(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "vrampool");
	/* Here, dlopen() cannot erase an error that the job has yet to read. */
	background_load_libraries(driver_pin);
	monitor_start_late();
	background_load_libraries(overhead_start);
	state_prune();
	struct context_guard for_good;
	if (driver_is_loaded())
		context_enter(&for_good, NULL);

	uint64_t interval_ms =
		settings.log_interval_ms > 0 && log_wants(LEVEL_SUMMARY)
			? (uint64_t)settings.log_interval_ms
			: 0;
	uint64_t sample_at_ms =
		interval_ms ? clock_now_ms() + interval_ms : UINT64_MAX;
	for (uint64_t state_at_ms = 0;;) {
		background_load_libraries(elf_pin_wanted);
		wakeup_wait_ms(
			min_u64(tick_ms(),
				sub_saturating(sample_at_ms, clock_now_ms())));
		if (!background_begin())
			return NULL;
		uint64_t now_ms = clock_now_ms();
		if (now_ms >= sample_at_ms) {
			upkeep_write_sample();
			sample_at_ms =
				max_u64(sample_at_ms + interval_ms, now_ms + 1);
		}
		for (struct device *device = device_first(); device;
		     device = device->next)
			look_at(device, now_ms);
		if (now_ms >= state_at_ms) {
			for (struct device *device = device_first(); device;
			     device = device->next)
				overhead_measure(device);
			struct snapshot_source devices =
				device_snapshots(false);
			state_write_sample(&devices);
			state_at_ms = now_ms + STATE_INTERVAL_MS;
		}
		background_end();
		device_watch_libraries();
		trace_flush();
	}
}

static void
start(void)
{
	/* The job's signals must go to the job's threads. */
	sigset_t all;
	sigset_t previous;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	monitor_start();
	pthread_t thread;
	int error = pthread_create(&thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);

	if (error)
		message(LEVEL_WARN,
			"cannot start the background thread (%s); there will be no idle passes or samples",
			strerror(error));
	else
		pthread_detach(thread);
}

void
background_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start);
}
