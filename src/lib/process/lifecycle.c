#include "process/lifecycle.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/standard_error.h"
#include "common/background_lock.h"
#include "common/call_gate.h"
#include "common/config.h"
#include "device/refusal.h"
#include "device/snapshot.h"
#include "log/log.h"
#include "log/state_file.h"
#include "log/trace.h"
#include "process/disposition.h"
#include "process/sigterm.h"
#include "process/undelivered.h"

static struct identity identity;
static atomic_bool is_finishing;
static atomic_bool is_finished;

static bool finish_for_sigterm(void);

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
	sigterm_wait_if_ending();
	if (process_state == PROCESS_ACTIVE)
		background_stop(true);
}

void
process_load(void)
{
	standard_error_remember();
	identity_remember_program();
	config_remember_environment();
}

static void
activate(void)
{
	call_gate_check_settings();
	identity_read(&identity, getenv);
	log_open(&identity);
	hint_at_near_misses();
	if (*settings.trace)
		trace_open(settings.trace, &identity);
	state_open(settings.state_dir, &identity);
	pthread_atfork(NULL, NULL, after_fork_in_child);
	atexit(stop_background);
	at_quick_exit(process_finish);
	process_state = PROCESS_ACTIVE;
	sigterm_start(finish_for_sigterm);
}

void
process_activate(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	config_load();
	if (process_state == PROCESS_NEW)
		pthread_once(&once, activate);
}

static bool
begin_finishing(void)
{
	/* A child of vfork() shares our memory, but not our pid. */
	return process_state == PROCESS_ACTIVE && getpid() == identity.pid &&
	       !atomic_exchange(&is_finishing, true);
}

static void
write_last_output(void)
{
	standard_error_avoid_own_pipe();
	DEVICE_FOR_EACH (device)
		refusal_settle(device, true);
	trace_finish();
	struct snapshot_source devices = device_snapshots(true);
	state_finish(!log_finish(&devices));
	is_finished = true;
}

/* An exit or an exec may be writing the summary already. */
static bool
finish_for_sigterm(void)
{
	if (begin_finishing()) {
		identity.ending_signal = SIGTERM;
		background_stop(false);
		write_last_output();
	}
	return is_finished;
}

static bool
finish_here(bool is_final)
{
	SIGTERM_DEFER();
	sigterm_wait_if_ending();
	bool is_ours = begin_finishing();
	if (is_ours) {
		if (is_final)
			background_stop(false);
		write_last_output();
		/* An exec would end our thread, and lose a caught signal. */
		disposition_suspend();
		if (!is_final && disposition_is_default())
			undelivered_wait_for_threads();
	}
	sigterm_wait_if_ending();
	return is_ours;
}

void
process_finish(void)
{
	finish_here(true);
}

bool
process_finish_tentatively(void)
{
	return finish_here(false);
}

void
process_resume(void)
{
	if (getpid() != identity.pid)
		return;
	state_resume();
	standard_error_stop_avoiding();
	is_finished = false;
	is_finishing = false;
	disposition_resume();
}
