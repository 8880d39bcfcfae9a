#include "common/config.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/output.h"
#include "base/parse.h"
#include "base/state_layout.h"

_Atomic enum process_state process_state;
struct options settings;

static char **settings_at_load; /* By row of the option table. */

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

bool
config_moves_live_pages(void)
{
	return options_will_move_live_pages(look_up);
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

/* Only mapped memory can move while its address stays. */
static void
check_backing(void)
{
	if (options_move_live_pages(&settings) &&
	    (settings.backing == BACKING_DRIVER ||
	     settings.backing == BACKING_NONE))
		config_refuse("%s needs the vmm backing, but POOL_BACKING=%s",
			      settings.sleep_mode ? "POOL_SLEEP" : "POOL_SPILL",
			      backing_names[settings.backing]);
}

static void
configure(void)
{
	char error[512];
	bool is_valid = options_load(&settings, look_up, error, sizeof(error));
	if (settings.disable) {
		process_state = PROCESS_PASSIVE;
		return;
	}
	if (!is_valid)
		config_refuse("%s", error);
	check_group();
	check_backing();
}

void
config_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, configure);
}
