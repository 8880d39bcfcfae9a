#include "budget/job_key.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "budget/file_thread.h"
#include "budget/name_hash.h"

#define GENERATION_LIMIT 16

/* The fields of /proc/PID/stat, and the flag for "has not called exec". */
#define PARENT_FIELD 4
#define FLAGS_FIELD 9
#define START_FIELD 22
#define FLAG_ONLY_FORKED 0x40

/*
 * The first row whose first variable is set names the job. Scripts set
 * MASTER_PORT themselves, and not all at the same point, so it comes last.
 */
static const char *const launchers[][4] = {
	{"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"},
	{"PMIX_NAMESPACE"},
	{"OMPI_MCA_ess_base_jobid"},
	{"PMI_JOBID"},
	{"RAY_JOB_ID", "RAY_RAYLET_PID"},
	{"SLURM_JOB_ID", "SLURM_STEP_ID"},
	{"MASTER_PORT", "MASTER_ADDR"},
};

/* A launcher that names no job is at least the parent of all its ranks. */
static const char *const rank_variables[] = {"RANK", "LOCAL_RANK",
					     "OMPI_COMM_WORLD_RANK", "PMI_RANK",
					     "SLURM_PROCID"};

/* What the command lines of Python's spawned workers have. */
static const char *const worker_signs[] = {"from multiprocessing.",
					   "loky.backend.popen_loky"};

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

struct process {
	long pid;
	long parent;
	uint64_t started; /* In ticks since boot. */
	bool is_worker;
};

/* The first of a family, and its parent. */
struct lineage {
	struct process head;
	struct process parent;
};

static size_t
read_about(long pid, const char *name, char *text, size_t capacity)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%ld/%s", pid, name);
	struct own_file file;
	ssize_t length = own_file_open(&file, path, O_RDONLY) == 0
				 ? own_file_read(&file, text, capacity - 1, 0)
				 : 0;
	own_file_close(&file);
	length = length < 0 ? 0 : length;
	text[length] = '\0';
	return (size_t)length;
}

static bool
read_process(long pid, struct process *process)
{
	char text[1024];
	read_about(pid, "stat", text, sizeof(text));
	char *at = strrchr(text, ')');
	if (!at)
		return false;
	*process = (struct process){.pid = pid};
	for (int field = 3; (at = strchr(at, ' ')); field++) {
		uint64_t number = strtoull(++at, NULL, 10);
		if (field == PARENT_FIELD)
			process->parent = (long)number;
		else if (field == FLAGS_FIELD)
			process->is_worker = number & FLAG_ONLY_FORKED;
		else if (field == START_FIELD)
			process->started = number;
	}
	size_t length = read_about(pid, "cmdline", text, sizeof(text));
	for (size_t i = 0; i < COUNT_OF(worker_signs); i++)
		if (memmem(text, length, worker_signs[i],
			   strlen(worker_signs[i])))
			process->is_worker = true;
	return true;
}

/* An orphan's new parent is no relative, and runs another program. */
static bool
run_one_program(long first, long second)
{
	struct stat status[2];
	for (int i = 0; i < 2; i++) {
		char path[64];
		snprintf(path, sizeof(path), "/proc/%ld/exe",
			 i ? second : first);
		if (stat(path, &status[i]) != 0)
			return false;
	}
	return status[0].st_dev == status[1].st_dev &&
	       status[0].st_ino == status[1].st_ino;
}

static void
read_lineage(void *argument)
{
	struct lineage *lineage = argument;
	/* In a PID namespace, /proc may number processes as the host does. */
	char self[32] = "";
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    !read_process(strtol(self, NULL, 10), &lineage->head))
		return;
	for (int i = 0; read_process(lineage->head.parent, &lineage->parent) &&
			i < GENERATION_LIMIT && lineage->head.is_worker &&
			run_one_program(lineage->head.pid, lineage->parent.pid);
	     i++)
		lineage->head = lineage->parent;
}

static uint32_t
key_of(uint64_t hash)
{
	return (uint32_t)name_hash_mix(hash) | 1;
}

static uint32_t
key_of_process(const struct process *process)
{
	uint64_t hash =
		name_hash_number(NAME_HASH_START, (uint64_t)process->pid);
	return process->pid ? key_of(name_hash_number(hash, process->started))
			    : 0;
}

static const char *
value_of(const char *variable)
{
	const char *text = getenv(variable);
	return text ? text : "";
}

static uint32_t
key_of_launcher(const char *const *variables)
{
	uint64_t hash = NAME_HASH_START;
	for (; *variables; variables++) {
		const char *text = value_of(*variables);
		hash = name_hash_text(name_hash_text(hash, *variables), text);
		/* Each container has such an address of its own. */
		char host[256] = "";
		if (strcmp(text, "localhost") == 0 ||
		    strncmp(text, "127.", 4) == 0)
			gethostname(host, sizeof(host) - 1);
		hash = name_hash_text(hash, host);
	}
	return key_of(hash);
}

void
job_key_read(uint32_t *launch, uint32_t *family)
{
	struct lineage lineage = {0};
	file_thread_run(read_lineage, &lineage);
	*family = key_of_process(&lineage.head);
	*launch = 0;
	for (size_t i = 0; !*launch && i < COUNT_OF(launchers); i++)
		if (*value_of(launchers[i][0]))
			*launch = key_of_launcher(launchers[i]);
	for (size_t i = 0; !*launch && i < COUNT_OF(rank_variables); i++)
		if (*value_of(rank_variables[i]))
			*launch = key_of_process(&lineage.parent);
}
