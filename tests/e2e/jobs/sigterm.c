/* Jobs that leave SIGTERM at its default. See test_sigterm.py. */
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/times.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "job.h"

static bool
is(const char *argument)
{
	return strcmp(job_argument, argument) == 0;
}

static void
say(const char *line)
{
	CHECK(write(STDOUT_FILENO, line, strlen(line)) > 0);
}

static void
start_thread(void *(*run)(void *unused))
{
	pthread_t thread;
	OK(pthread_create(&thread, NULL, run, NULL));
}

/* Unlike read(), poll() is never restarted after a handler. */
static void
wait_for_input(void)
{
	say("ready\n");
	int count = poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1);
	say(count < 0 ? "interrupted\n" : "went on\n");
}

JOB(sigterm_wait)
{
	if (!is("without_cuda")) {
		OK(cudaFree(job_malloc(8 * MIB)));
		job_malloc(2 * MIB);
	}
	wait_for_input();
}

static void
raise_it(void)
{
	raise(SIGTERM);
	say("went on\n");
}

static bool
say_when_waiting(enum simgpu_encounter encounter, const char *call,
		 CUstream stream)
{
	(void)call;
	(void)stream;
	if (encounter == SIMGPU_WAITS)
		wait_for_input();
	return false;
}

JOB(sigterm_in_the_driver)
{
	void *block = job_malloc(2 * MIB);
	job_write(block, 2 * MIB, 1, job_stream(SIMGPU_STALLED));
	simgpu_watch(say_when_waiting);
	cudaFree(block);
}

static ssize_t
raise_on_write(void *cookie, const char *text, size_t length)
{
	(void)cookie;
	(void)text;
	raise_it();
	return (ssize_t)length;
}

/* malloc_stats() prints while it holds the arena's lock. */
JOB(sigterm_in_malloc)
{
	job_malloc(2 * MIB);
	stderr = fopencookie(NULL, "w",
			     (cookie_io_functions_t){.write = raise_on_write});
	OK(setvbuf(stderr, NULL, _IONBF, 0));
	malloc_stats();
}

static stack_t
guarded_stack(size_t size_bytes)
{
	size_t page_bytes = (size_t)getpagesize();
	char *start =
		mmap(NULL, page_bytes + size_bytes, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(start != MAP_FAILED);
	OK(mprotect(start, page_bytes, PROT_NONE));
	return (stack_t){.ss_sp = start + page_bytes, .ss_size = size_bytes};
}

JOB(sigterm_on_a_small_stack)
{
	job_malloc(2 * MIB);
	OK(raise(0)); /* The loader needs more stack than the call does. */
	size_t frame_bytes =
		max_u64(getauxval(51 /* AT_MINSIGSTKSZ */), 4 * KIB);
	stack_t small = guarded_stack(frame_bytes + 2 * KIB);
	ucontext_t context;
	OK(getcontext(&context));
	context.uc_stack = small;
	if (is("alternate")) {
		OK(sigaltstack(&small, NULL));
		context.uc_stack = guarded_stack(512);
	}
	makecontext(&context, raise_it, 0);
	setcontext(&context);
}

static void
release_and_exit(void)
{
	void *block;
	EQUAL(cudaMalloc(&block, 1024 * GIB), cudaErrorMemoryAllocation);
	OK(job_release());
	_exit(0);
}

/* A thread's smallest stack is 16 KiB, and the job needs some of it. */
JOB(exit_on_a_small_stack)
{
	job_malloc(2 * MIB);
	OK(cudaFree(job_malloc(64 * MIB)));
	stack_t small = guarded_stack(12 * KIB);
	ucontext_t context;
	OK(getcontext(&context));
	context.uc_stack = small;
	makecontext(&context, release_and_exit, 0);
	setcontext(&context);
}

static void
leave(void)
{
	if (is("exit"))
		exit(0);
	if (is("_exit"))
		_exit(0);
	if (is("quick_exit"))
		quick_exit(0);
	if (is("exec"))
		execlp("cat", "cat", NULL);
	if (is("ignore"))
		signal(SIGTERM, SIG_IGN);
}

/* The thread that has the signal blocks them all. */
static bool
main_thread_has_the_signal(void)
{
	char text[4096] = "";
	FILE *status = fopen("/proc/self/status", "r");
	CHECK(status && fread(text, 1, sizeof(text) - 1, status) > 0);
	fclose(status);
	const char *mask = strstr(text, "SigBlk:");
	CHECK(mask);
	return strtoull(mask + strlen("SigBlk:"), NULL, 16) >> (SIGTERM - 1) &
	       1;
}

static pthread_barrier_t both_run;

static void *
leave_after_the_signal(void *unused)
{
	/* pthread_create() blocks them too, for a moment. */
	pthread_barrier_wait(&both_run);
	EVENTUALLY(main_thread_has_the_signal());
	say("leaving\n");
	leave();
	say("went on\n");
	return unused;
}

JOB(sigterm_then_leave)
{
	job_malloc(2 * MIB);
	OK(pthread_barrier_init(&both_run, NULL, 2));
	start_thread(leave_after_the_signal);
	pthread_barrier_wait(&both_run);
	raise_it();
}

static atomic_bool is_held_up;

/* For 10 ticks, or 0.1 s, the thread stays runnable as a preempted one does. */
static void
hold_up(int number)
{
	(void)number;
	is_held_up = true;
	clock_t end = times(&(struct tms){0}) + 10;
	while (times(&(struct tms){0}) < end)
		continue;
}

static void *
leave_when_held_up(void *unused)
{
	while (!is_held_up)
		sched_yield();
	leave();
	return unused;
}

/* The kernel takes both signals at once, and the higher one is handled first.
 */
JOB(sigterm_before_its_handler)
{
	job_malloc(2 * MIB);
	signal(SIGWINCH, hold_up);
	start_thread(leave_when_held_up);
	sigset_t both;
	sigemptyset(&both);
	sigaddset(&both, SIGTERM);
	sigaddset(&both, SIGWINCH);
	OK(pthread_sigmask(SIG_BLOCK, &both, NULL));
	OK(raise(SIGTERM));
	OK(raise(SIGWINCH));
	OK(pthread_sigmask(SIG_UNBLOCK, &both, NULL));
}

static void *
spin(void *unused)
{
	for (;;)
		sched_yield();
	return unused;
}

JOB(exec_beside_a_busy_thread)
{
	job_malloc(2 * MIB);
	sigset_t blocked;
	sigemptyset(&blocked);
	if (is("blocking"))
		sigaddset(&blocked, SIGTERM);
	OK(pthread_sigmask(SIG_BLOCK, &blocked, NULL));
	start_thread(spin);
	OK(execlp("echo", "echo", "replaced", NULL));
}

JOB(sigterm_after_a_failed_exec)
{
	job_malloc(2 * MIB);
	CHECK(execl("/", "/", NULL) < 0);
	raise_it();
}

static void *
churn(void *unused)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	for (size_t i = 0;; i++) {
		size_t size_bytes = job_sizes[i % JOB_SIZE_COUNT];
		void *block;
		void *volatile host = malloc(size_bytes / 64);
		/* These fail once another thread has begun to exit. */
		if (cudaMalloc(&block, size_bytes) == cudaSuccess)
			cudaFree(block);
		if (cudaMallocAsync(&block, size_bytes, stream) == cudaSuccess)
			cudaFreeAsync(block, stream);
		free(host);
	}
	return unused;
}

static void *
leave_on_input(void *unused)
{
	CHECK(getchar() != EOF);
	leave();
	return unused;
}

static void *
set_the_default(void *unused)
{
	for (;;)
		CHECK(signal(SIGTERM, SIG_DFL) == SIG_DFL);
	return unused;
}

static void
raise_again(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

JOB(sigterm_while_busy)
{
	job_malloc(2 * MIB);
	if (is("raise_again"))
		signal(SIGTERM, raise_again);
	start_thread(is("set_the_default") ? set_the_default : leave_on_input);
	for (int i = 0; i < 3; i++)
		start_thread(churn);
	say("ready\n");
	churn(NULL);
}

/* As for NFS, only a signal that is not caught ends the wait for this child. */
JOB(sigterm_in_a_kernel_wait)
{
	job_malloc(2 * MIB);
	start_thread(leave_on_input);
	if (syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0) != 0)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	syscall(SYS_write, STDOUT_FILENO, "ready\n", 6);
	for (;;)
		syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

static pid_t
start_child(void)
{
	static char *const arguments[] = {"sleep", "600", NULL};
	pid_t child = -1;
	if (is("posix_spawn")) {
		OK(posix_spawnp(&child, "sleep", NULL, NULL, arguments,
				environ));
	} else if (is("vfork")) {
		/* NOLINTBEGIN(clang-analyzer-*) */
		child = vfork();
		if (child == 0) {
			kill(getpid(), SIGTERM);
			_exit(1);
		}
		/* NOLINTEND(clang-analyzer-*) */
	} else {
		/* The bare system call runs no fork handler. */
		child = is("fork") ? fork()
				   : (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0,
						    0);
		while (child == 0)
			pause();
	}
	return child;
}

JOB(sigterm_for_a_child)
{
	job_malloc(2 * MIB);
	pid_t child = start_child();
	CHECK(child > 0);
	OK(kill(child, SIGTERM));
	int status;
	EQUAL(waitpid(child, &status, 0), child);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
	job_malloc(2 * MIB);
	wait_for_input();
}

/* It captures its own standard error, as a Jupyter kernel does. */
JOB(read_own_stderr)
{
	int ends[2];
	OK(pipe(ends));
	CHECK(dup(STDERR_FILENO) >= 0);
	/* Here, the pipe's reader is the test. */
	CHECK(dup2(is("for_another") ? STDOUT_FILENO : ends[1],
		   STDERR_FILENO) >= 0);
	job_malloc(2 * MIB);
	if (is("sigterm"))
		raise_it();
}
