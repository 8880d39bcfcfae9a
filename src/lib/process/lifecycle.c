#include "process/lifecycle.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/background_lock.h"
#include "common/config.h"
#include "device/refusal.h"
#include "device/snapshot.h"
#include "log/log.h"
#include "log/state_file.h"
#include "log/trace.h"

static struct identity identity;

static void
hint_at_near_misses(void)
{
	for (char **entry = environ; entry && *entry; entry++) {
		size_t length = strcspn(*entry, "=");
		const char *meant = options_near_miss(*entry, length);
		if (meant)
			message(LEVEL_WARN,
				"%.*s is not a setting and has no effect; did you mean %s?",
				(int)length, *entry, meant);
	}
}

/* CUDA cannot be used in such a child, and the pool is its parent's. */
static void
after_fork_in_child(void)
{
	process_state = PROCESS_PASSIVE;
}

/* This runs before the driver's own exit handlers, which came earlier. */
static void
stop_background(void)
{
	if (process_state == PROCESS_ACTIVE)
		background_stop(true);
}

static void
activate(void)
{
	identity_read(&identity, getenv);
	log_open(&identity);
	hint_at_near_misses();
	if (*settings.trace)
		trace_open(settings.trace, &identity);
	state_open(settings.state_dir, &identity);
	pthread_atfork(NULL, NULL, after_fork_in_child);
	atexit(stop_background);
	process_state = PROCESS_ACTIVE;
}

void
process_activate(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	config_load();
	if (process_state == PROCESS_NEW)
		pthread_once(&once, activate);
}

void
process_finish(void)
{
	/* A child of vfork() shares our memory, but not our pid. */
	static atomic_flag is_finished = ATOMIC_FLAG_INIT;
	if (process_state != PROCESS_ACTIVE || getpid() != identity.pid ||
	    atomic_flag_test_and_set(&is_finished))
		return;
	background_stop(false);

	DEVICE_FOR_EACH (device)
		refusal_settle(device, true);
	struct snapshot_source devices = device_snapshots(true);
	log_summary(&devices);
	trace_flush();
	state_remove();
}
