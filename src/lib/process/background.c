#include "process/background.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/elf.h"
#include "budget/wakeup.h"
#include "common/background_lock.h"
#include "device/mempools.h"
#include "device/overhead.h"
#include "device/refusal.h"
#include "device/setup.h"
#include "driver/nvml.h"
#include "frameworks/monitor.h"
#include "log/log.h"
#include "log/state_file.h"
#include "log/trace.h"
#include "process/command_yield.h"
#include "process/commands.h"
#include "process/lifecycle.h"
#include "reclaim/idle.h"
#include "reclaim/limit.h"
#include "reclaim/neighbours.h"
#include "reclaim/paged.h"
#include "reclaim/pressure.h"
#include "sleep/policy.h"
#include "sleep/unspill.h"

/*
 * The thread reads a counter that requests raise, so they need not read the
 * clock or wake it. It does so this many times per idle period.
 */
#define TICKS_PER_PERIOD 8
#define SHORTEST_TICK_MS 2
#define LONGEST_TICK_MS 250

#define STATE_INTERVAL_MS 500

struct timers {
	struct idle idle;
	struct pressure pressure;
	struct paged_timer paged;
	struct limit_timer limit;
};

static struct timers *
timers_of(const struct device *device)
{
	static struct timers *all; /* By ordinal. */
	static int count;
	if (device->ordinal >= count) {
		struct timers *larger =
			realloc(all, (device->ordinal + 1) * sizeof(*all));
		if (!larger)
			return NULL;
		for (all = larger; count <= device->ordinal; count++)
			all[count] = (struct timers){0};
	}
	return &all[device->ordinal];
}

static void
reclaim(void)
{
	DEVICE_FOR_EACH (device) {
		refusal_settle(device, false);
		struct timers *timers = timers_of(device);
		if (!timers || !driver_is_loaded())
			continue;
		neighbours_answer(device);
		bool is_quiet = idle_observe(&timers->idle, device);
		paged_check(
			&timers->paged, device,
			pressure_check(&timers->pressure, device, is_quiet));
		if (is_quiet)
			idle_check(&timers->idle, device);
		limit_check(&timers->limit, device);
	}
	if (driver_is_loaded())
		monitor_flush_at_idle();
}

void
background_log_sample(void)
{
	DEVICE_FOR_EACH (device)
		mempool_refresh(device);
	struct snapshot_source devices = device_snapshots(false);
	log_sample(&devices);
}

static void
update_state_file(void)
{
	DEVICE_FOR_EACH (device)
		overhead_measure(device);
	command_yield_publish();
	struct snapshot_source devices = device_snapshots(false);
	state_write_sample(&devices);
}

static void
run_tasks(void)
{
	uint64_t tick_ms = max_u64(
		min_u64((uint64_t)options_idle_ms(&settings) / TICKS_PER_PERIOD,
			LONGEST_TICK_MS),
		SHORTEST_TICK_MS);
	uint64_t sample_ms =
		settings.log_interval_ms > 0 && log_wants(LEVEL_SUMMARY)
			? (uint64_t)settings.log_interval_ms
			: 0;
	uint64_t now_ms = clock_now_ms();
	/* The thread wakes early for the first. A period of 0 is every tick. */
	struct task {
		void (*run)(void);
		uint64_t period_ms;
		uint64_t due_ms;
	} tasks[] = {
		{background_log_sample, sample_ms,
		 sample_ms ? now_ms + sample_ms : UINT64_MAX},
		{unspill_check, 0, now_ms},
		{reclaim, 0, now_ms},
		{policy_check, 0, now_ms},
		{update_state_file, STATE_INTERVAL_MS, now_ms},
	};
	for (;;) {
		background_load_libraries(elf_pin_wanted);
		wakeup_wait_ms(
			min_u64(tick_ms, sub_saturating(tasks[0].due_ms,
							clock_now_ms())));
		if (!background_begin())
			return;
		now_ms = clock_now_ms();
		for (size_t i = 0; i < sizeof(tasks) / sizeof(*tasks); i++) {
			struct task *task = &tasks[i];
			if (now_ms < task->due_ms)
				continue;
			task->run();
			task->due_ms = max_u64(task->due_ms + task->period_ms,
					       now_ms + (task->period_ms > 0));
		}
		background_end();
		commands_serve(update_state_file);
		/* These may wait for the loader or a disk, so they hold
		 * nothing. */
		device_watch_libraries();
		trace_flush();
		/* A command looks for its reply in the file that it wrote to.
		 */
		if (!commands_owe_reply())
			state_restore();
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
	run_tasks();
	return NULL;
}

static void
start(void)
{
	monitor_start(process_finish);
	int error = thread_spawn(run);
	nvml_is_expected =
		!error && !settings.overhead.is_set && driver_is_loaded();
	if (error)
		message(LEVEL_WARN,
			"cannot start the background thread (%s); there will be no idle passes or samples",
			strerror(error));
}

void
background_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start);
}
