#include "process/lifecycle.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/output.h"
#include "base/parse.h"
#include "device/device.h"
#include "device/refusal.h"
#include "log/log.h"
#include "log/state_file.h"
#include "log/trace.h"

/* How long an exit waits for a background step to end. */
#define EXIT_WAIT_MS 2000

_Atomic enum process_state process_state;
struct options settings;
atomic_uint background_interruptions;

static struct identity identity;
static char **settings_at_load; /* By row of the option table. */
static pthread_mutex_t background_lock = PTHREAD_MUTEX_INITIALIZER;
/* Apart, since a thread may end a context while it holds the loader's lock. */
static pthread_mutex_t loading_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_exiting;

void
config_remember_environment(void)
{
	char **values = NULL;
	for (size_t i = 0; i < option_count; i++) {
		const char *value = getenv(option_table[i].variable);
		if (value && !values)
			values = calloc(option_count, sizeof(*values));
		if (value && values)
			values[i] = strdup(value);
	}
	settings_at_load = values;
}

static char *
look_up(const char *name)
{
	char *value = getenv(name);
	for (size_t i = 0; !value && settings_at_load && i < option_count; i++)
		if (strcmp(option_table[i].variable, name) == 0)
			value = settings_at_load[i];
	return value;
}

bool
config_is_disabled(void)
{
	const char *text = look_up("POOL_DISABLE");
	bool is_disabled;
	return process_state != PROCESS_ACTIVE && text &&
	       parse_flag(text, &is_disabled) && is_disabled;
}

void
config_refuse(const char *format, ...)
{
	char text[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	struct buffer out;
	buffer_init(&out);
	buffer_add(&out, "vrampool[%d]: error: %s\n", getpid(), text);
	output_write_stderr(out.text, out.length);
	/* exit() could deadlock, because the runtime is starting up. */
	if (ftrylockfile(stdout) == 0)
		fflush(stdout);
	_exit(OPTIONS_EXIT_STATUS);
}

static void
check_group(void)
{
	bool has_limit = limits_are_set(&settings.group_limit);
	/* Everything that one `vrampool run` starts is a group. */
	const char *run = getenv(STATE_RUN_VARIABLE);
	if (has_limit && !*settings.group && run)
		snprintf(settings.group, sizeof(settings.group), "%s", run);
	if (has_limit && !*settings.group)
		config_refuse(
			"POOL_GROUP_LIMIT is set, but POOL_GROUP names no group");
	if (!has_limit && *settings.group)
		config_refuse(
			"POOL_GROUP=\"%s\" needs POOL_GROUP_LIMIT, a size such as 20G",
			settings.group);
}

static void
configure(void)
{
	char error[512];
	bool is_valid = options_load(&settings, look_up, error, sizeof(error));
	if (settings.disable)
		process_state = PROCESS_PASSIVE;
	else if (!is_valid)
		config_refuse("%s", error);
	else
		check_group();
}

void
config_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, configure);
}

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
	if (process_state != PROCESS_ACTIVE)
		return;
	is_exiting = true;
	background_interruptions++;
	if (clock_lock_within(&background_lock, EXIT_WAIT_MS))
		pthread_mutex_unlock(&background_lock);
	if (clock_lock_within(&loading_lock, EXIT_WAIT_MS))
		pthread_mutex_unlock(&loading_lock);
}

static void
activate(void)
{
	identity_read(&identity, getenv);
	log_open(&settings, &identity);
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
	is_exiting = true;
	background_interruptions++;

	for (struct device *device = device_first(); device;
	     device = device->next)
		refusal_settle(device, true);
	struct snapshot_source devices = device_snapshots(true);
	log_summary(&devices);
	trace_flush();
	state_remove();
}

bool
background_begin(void)
{
	pthread_mutex_lock(&background_lock);
	if (!is_exiting)
		return true;
	pthread_mutex_unlock(&background_lock);
	return false;
}

void
background_end(void)
{
	pthread_mutex_unlock(&background_lock);
}

void
background_pause(void)
{
	background_interruptions++;
	pthread_mutex_lock(&background_lock);
}

void
background_resume(void)
{
	pthread_mutex_unlock(&background_lock);
	background_interruptions--;
}

void
background_load_libraries(void (*load)(void))
{
	pthread_mutex_lock(&loading_lock);
	if (!is_exiting)
		load();
	pthread_mutex_unlock(&loading_lock);
}
