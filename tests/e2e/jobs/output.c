/* Jobs whose log, trace or standard error is disturbed. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

#define DATA "the job's own\n"

static bool
is_asked(const char *text)
{
	return strcmp(job_argument, text) == 0;
}

static void
be_refused(size_t size_bytes)
{
	void *block;
	EQUAL(cudaMalloc(&block, size_bytes), cudaErrorMemoryAllocation);
}

static int
open_own_file(void)
{
	int file = open("own.txt", O_WRONLY | O_CREAT | O_APPEND, 0600);
	CHECK(file >= 0);
	return file;
}

static void
limit_file_size(rlim_t size_bytes)
{
	struct rlimit limit;
	OK(getrlimit(RLIMIT_FSIZE, &limit));
	limit.rlim_cur = size_bytes ? size_bytes : limit.rlim_max;
	OK(setrlimit(RLIMIT_FSIZE, &limit));
}

/* Does what each line of its input says, and then answers it. */
JOB(follow_steps)
{
	void *kept = job_malloc(MIB);
	puts("ready");
	char line[64];
	while (fflush(stdout) == 0 && fgets(line, sizeof(line), stdin)) {
		long number = strtol(line + strcspn(line, " "), NULL, 10);
		line[strcspn(line, " \n")] = '\0';
		if (strcmp(line, "churn") == 0)
			for (long i = 0; i < number; i++)
				OK(cudaFree(job_malloc(3000)));
		else if (strcmp(line, "free") == 0)
			OK(cudaFree(kept));
		else if (strcmp(line, "refuse") == 0)
			be_refused(999 * GIB);
		else if (strcmp(line, "sample") == 0)
			for (long i = 0; i < number; i++)
				OK(((enum vrampool_status(*)(void))dlsym(
					RTLD_DEFAULT,
					"vrampool_write_report"))());
		else if (strcmp(line, "limit") == 0)
			limit_file_size((rlim_t)number);
		else if (strcmp(line, "reuse") == 0) {
			for (int file = 3; file < 100; file++)
				close(file);
			while (open_own_file() < 100)
				continue;
		} else
			CHECK(!"a known step");
		puts("done");
	}
}

JOB(be_refused_on_every_card)
{
	int count;
	OK(cudaGetDeviceCount(&count));
	for (int device = 0; device < count; device++) {
		OK(cudaSetDevice(device));
		for (size_t size_bytes = 512; size_bytes < GIB; size_bytes *= 2)
			job_malloc(size_bytes);
		be_refused(999 * GIB);
	}
	job_rendezvous("refused");
}

JOB(lose_stderr_to_a_file)
{
	if (is_asked("late"))
		job_malloc(MIB);
	close(STDERR_FILENO);
	int file = open_own_file();
	EQUAL(file, STDERR_FILENO);
	EQUAL(write(file, DATA, strlen(DATA)), strlen(DATA));
	/* The child's stderr is not ours, though its memory is. */
	pid_t child = vfork(); /* NOLINT */
	if (child == 0)
		_exit(dup2(dup(file), STDERR_FILENO) < 0); /* NOLINT */
	EQUAL(waitpid(child, NULL, 0), child);
	be_refused(999 * GIB);
}

JOB(redirect_stderr)
{
	job_malloc(MIB);
	if (is_asked("dup2"))
		EQUAL(dup2(open_own_file(), STDERR_FILENO), STDERR_FILENO);
	else if (is_asked("dup3"))
		EQUAL(dup3(open_own_file(), STDERR_FILENO, 0), STDERR_FILENO);
	else
		CHECK(freopen("own.txt", "w", stderr));
}

JOB(use_every_card)
{
	int count;
	OK(cudaGetDeviceCount(&count));
	for (int device = 0; device < count; device++) {
		OK(cudaSetDevice(device));
		job_malloc(MIB);
	}
}

JOB(crash_after_a_refusal)
{
	be_refused(999 * GIB);
	raise(SIGKILL);
}

/* Under POOL_LIMIT=64M. */
JOB(be_refused_for_two_causes_in_turn)
{
	void *blocks[64];
	for (int i = 0; i < 64; i++)
		blocks[i] = job_malloc(MIB);
	for (int i = 0; i < 64; i += 2)
		OK(cudaFree(blocks[i]));
	for (int i = 0; i < 200; i++)
		be_refused(i % 2 ? 8 * MIB : GIB);
}

JOB(end_without_destructors)
{
	char *arguments[] = {"jobs", "say_the_variable", NULL};
	const char *self = "/proc/self/exe";
	job_malloc(5 * MIB);
	CHECK(execv("/no/such/program", arguments) < 0 && errno == ENOENT);
	CHECK(execvp("no such program", arguments) < 0 && errno == ENOENT);
	job_malloc(5 * MIB);
	OK(setenv("SAID", "next", 1));
	OK(setenv("PATH", "/no/such/folder:/proc/self", 1));
	if (is_asked("quick_exit"))
		quick_exit(0);
	if (is_asked("daemon") && daemon(1, 1) == 0)
		_exit(0);
	if (is_asked("execv"))
		execv(self, arguments);
	if (is_asked("execve"))
		execve(self, arguments, environ);
	if (is_asked("execvp"))
		execvp("exe", arguments);
	if (is_asked("execvpe"))
		execvpe("exe", arguments, environ);
	if (is_asked("fexecve"))
		fexecve(open(self, O_RDONLY), arguments, environ);
	if (is_asked("execl"))
		execl(self, arguments[0], arguments[1], NULL);
	if (is_asked("execlp"))
		execlp("exe", arguments[0], arguments[1], NULL);
	if (is_asked("execle"))
		execle(self, arguments[0], arguments[1], NULL, environ);
	CHECK(!"an end");
}

JOB(say_the_variable)
{
	puts(getenv("SAID"));
}

/* The argument is a file that may be executed, but holds no program. */
JOB(go_on_after_a_failed_exec)
{
	job_malloc(5 * MIB);
	CHECK(execl(job_argument, job_argument, NULL) < 0 && errno == ENOEXEC);
	job_malloc(5 * MIB);
}

JOB(write_a_title_over_the_arguments)
{
	memset(program_invocation_name, 0, strlen(program_invocation_name));
	memcpy(program_invocation_name, "w:0", 4);
	job_malloc(MIB);
}
