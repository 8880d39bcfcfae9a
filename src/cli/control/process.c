#include "cli/control/process.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/state_layout.h"
#include "cli/util/cli.h"

static FILE *
open_part(int pid, const char *name)
{
	char *path = cli_format("/proc/%d/%s", pid, name);
	FILE *file = fopen(path, "re");
	free(path);
	return file;
}

/* The text after the label, or NULL if the line has another. */
static const char *
value_of(const char *line, const char *label)
{
	size_t length = strlen(label);
	return strncmp(line, label, length) == 0
		       ? line + length + strspn(line + length, " \t")
		       : NULL;
}

struct process_status
process_read_status(int pid)
{
	struct process_status status = {
		.is_alive = kill(pid, 0) == 0 || errno == EPERM, .user = -1};
	FILE *file = open_part(pid, "status");
	if (!file)
		return status;
	char state = 0;
	for (char line[256]; fgets(line, sizeof(line), file);) {
		const char *value;
		if ((value = value_of(line, "State:")))
			state = *value;
		else if ((value = value_of(line, "Uid:")))
			status.user = strtoll(value + strcspn(value, " \t"),
					      NULL, 10);
		/* The first thread may end before the others. */
		else if ((value = value_of(line, "Threads:")) && state == 'Z')
			status.is_alive = strtol(value, NULL, 10) > 1;
	}
	fclose(file);
	status.is_stopped = state == 'T';
	return status;
}

struct process_maps
process_read_maps(int pid)
{
	struct process_maps maps = {0};
	FILE *file = open_part(pid, "maps");
	if (!file)
		return maps;
	char *start = cli_format("/%d-", pid);
	char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
		const char *path = strchr(line, '/');
		const char *name = strrchr(line, '/');
		maps.is_known = true;
		if (!path)
			continue;
		maps.has_library |= value_of(name, "/libvrampool.so") != NULL;
		if (!maps.state_folder && value_of(name, start) &&
		    strstr(name, STATE_EXTENSION))
			maps.state_folder =
				cli_format("%.*s", (int)(name - path), path);
	}
	free(line);
	free(start);
	fclose(file);
	return maps;
}
