#include "log/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/parse.h"

/* A job may write a title over its arguments, as Ray and vLLM do. */
static char program[sizeof(((struct identity *)NULL)->program)];

void
identity_remember_program(void)
{
	snprintf(program, sizeof(program), "%s", program_invocation_short_name);
}

static bool
first_set(const char *const *names, char *(*lookup)(const char *name),
	  char *value, size_t capacity)
{
	for (; *names; names++) {
		const char *text = lookup(*names);
		if (text && parse_trim(text, value, capacity) && *value)
			return true;
	}
	return false;
}

static int
read_rank(char *(*lookup)(const char *name))
{
	static const char *const names[] = {
		"RANK",      "SLURM_PROCID", "OMPI_COMM_WORLD_RANK",
		"PMIX_RANK", "PMI_RANK",     NULL};
	char text[16];
	if (!first_set(names, lookup, text, sizeof(text)))
		return -1;
	char *end;
	long rank = strtol(text, &end, 10);
	return *end || rank < 0 || rank > INT_MAX ? -1 : (int)rank;
}

static void
read_command(char *command, size_t capacity)
{
	int descriptor = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
	if (descriptor < 0)
		return;
	ssize_t length = read(descriptor, command, capacity - 1);
	close(descriptor);
	while (length > 0 && command[length - 1] == '\0')
		length--;
	for (ssize_t i = 0; i < length; i++)
		if (command[i] == '\0')
			command[i] = ' ';
}

void
identity_read(struct identity *identity, char *(*lookup)(const char *name))
{
	static const char *const job_names[] = {"SLURM_JOB_ID", "PBS_JOBID",
						"LSB_JOBID",
						"TORCHELASTIC_RUN_ID", NULL};
	*identity = (struct identity){.pid = getpid(),
				      .rank = read_rank(lookup),
				      .started_us = clock_now_us()};
	gethostname(identity->host, sizeof(identity->host) - 1);
	first_set(job_names, lookup, identity->job, sizeof(identity->job));
	read_command(identity->command, sizeof(identity->command));
	snprintf(identity->program, sizeof(identity->program), "%s",
		 *program ? program : program_invocation_short_name);
	if (!*identity->program)
		prctl(PR_GET_NAME, identity->program);
}

/* A name must not add folders to the path. */
static void
add_name(struct buffer *path, const char *name)
{
	for (const char *c = *name ? name : "none"; *c; c++)
		buffer_add(path, "%c", *c == '/' ? '_' : *c);
}

static void
add_pattern(struct buffer *path, const struct identity *identity,
	    const char *pattern)
{
	for (const char *c = pattern; *c; c++) {
		if (*c != '%' || !c[1] || !strchr("phrj%", c[1]))
			buffer_add(path, "%c", *c);
		else if (*++c == 'p')
			buffer_add(path, "%d", identity->pid);
		else if (*c == 'r')
			buffer_add(path, "%d",
				   identity->rank < 0 ? 0 : identity->rank);
		else if (*c == '%')
			buffer_add(path, "%%");
		else
			add_name(path,
				 *c == 'h' ? identity->host : identity->job);
	}
}

bool
identity_expand_path(const struct identity *identity, const char *pattern,
		     const char *extension, char *out, size_t capacity)
{
	struct buffer path;
	buffer_init(&path);
	/* The job may change its folder before the file is opened again. */
	if (*pattern != '/' && getcwd(out, capacity))
		buffer_add(&path, "%s/", out);
	add_pattern(&path, identity, pattern);

	struct stat status;
	bool has_slash = path.length > 0 && path.text[path.length - 1] == '/';
	if (has_slash ||
	    (stat(path.text, &status) == 0 && S_ISDIR(status.st_mode))) {
		buffer_add(&path, "%s", has_slash ? "" : "/");
		add_pattern(&path, identity, "vrampool-%h-%p");
		buffer_add(&path, "%s", extension);
	}

	bool fits = !path.is_cut && path.length < capacity;
	*out = '\0';
	if (fits)
		memcpy(out, path.text, path.length + 1);
	buffer_destroy(&path);
	return fits;
}
