#include "cli/doctor/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "cli/doctor/verdict.h"
#include "cli/launch/preload.h"
#include "cli/util/self_path.h"

#define CHECK_LIMIT_MS 20000
#define SUITE_LIMIT_MS 55000

struct suite {
	char *path;
	int ordinal;
	struct preload preload;
	const struct outcome *outcomes; /* Zeroed until they are made. */
};

struct worker {
	pid_t pid; /* 0 if none is running. */
	int outcomes;
};

static void
set_pool_variables(const struct suite *suite, enum setting setting)
{
	for (size_t i = 0; i < option_count; i++)
		cli_set_variable(option_table[i].variable, NULL);
	if (setting == SETTING_NO_POOL) {
		/* It may be in /etc/ld.so.preload, or under another name. */
		cli_set_variable("POOL_DISABLE", "1");
		return;
	}
	char *cap = cli_format("%llu", (unsigned long long)CHECKS_CAP_BYTES);
	cli_set_variable("POOL_LIMIT", cap);
	free(cap);
	cli_set_variable("POOL_OVERHEAD", "0");
	cli_set_variable("POOL_IDLE_MS", "0");
	cli_set_variable("POOL_BACKING",
			 setting == SETTING_DRIVER ? "driver" : "vmm");
	/* The pool is checked as jobs will get it after this run. */
	bool have_views_failed = verdict_on(CHECKS_VIEWS_GROUP,
					    suite->outcomes) == VERDICT_FAILED;
	cli_set_variable("POOL_VMM_VIEWS", have_views_failed ? "0" : "1");
	if (setting == SETTING_SLEEP)
		cli_set_variable("POOL_SLEEP", "manual");
	if (setting == SETTING_VMM_DEFERRED)
		cli_set_variable("POOL_FREE", "deferred");
}

static _Noreturn void
become_worker(const struct suite *suite, size_t first)
{
	enum setting setting = checks[first].setting;
	if (setting != SETTING_AS_GIVEN) {
		struct preload_choice choice = {.pool = setting !=
							SETTING_NO_POOL};
		struct preload preload = suite->preload;
		preload.choice = &choice;
		preload_export(&preload);
		set_pool_variables(suite, setting);
	}
	cli_set_variable("POOL_LOG", "/dev/null");
	cli_set_variable("POOL_TRACE", NULL);
	/* Pending work is the point of many checks. */
	cli_set_variable("CUDA_LAUNCH_BLOCKING", NULL);
	execl(suite->path, "vrampool", "doctor", "--device",
	      cli_format("%d", suite->ordinal), WORKER_FLAG,
	      cli_format("%zu", first), (char *)NULL);
	_exit(CLI_CANNOT_EXECUTE);
}

static bool
start_worker(struct worker *worker, const struct suite *suite, size_t first)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0)
		return false;
	worker->pid = fork();
	if (worker->pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(ends[1], STDOUT_FILENO);
		become_worker(suite, first);
	}
	close(ends[1]);
	worker->outcomes = ends[0];
	if (worker->pid < 0)
		close(ends[0]);
	return worker->pid > 0;
}

/* Returns the wait status. A worker that is past its checks has no more use. */
static int
end_worker(struct worker *worker)
{
	int status = 0;
	kill(worker->pid, SIGKILL);
	waitpid(worker->pid, &status, 0);
	close(worker->outcomes);
	worker->pid = 0;
	return status;
}

static bool
await(const struct worker *worker, uint64_t deadline_ms)
{
	struct pollfd watched = {.fd = worker->outcomes, .events = POLLIN};
	int ready;
	do
		ready = poll(&watched, 1,
			     (int)sub_saturating(deadline_ms, clock_now_ms()));
	while (ready < 0 && errno == EINTR);
	return ready > 0;
}

static void
set_outcome(struct outcome *outcome, enum verdict verdict, const char *detail)
{
	*outcome = (struct outcome){.verdict = verdict};
	snprintf(outcome->detail, sizeof(outcome->detail), "%s", detail);
}

static void
collect(struct worker *worker, uint64_t suite_deadline_ms,
	struct outcome *outcome)
{
	uint64_t deadline_ms = clock_now_ms() + CHECK_LIMIT_MS;
	if (!await(worker, min_u64(deadline_ms, suite_deadline_ms))) {
		end_worker(worker);
		if (deadline_ms <= suite_deadline_ms)
			set_outcome(outcome, VERDICT_FAILED, "it hung");
		else
			set_outcome(outcome, VERDICT_SKIPPED,
				    "the minute ran out");
		return;
	}
	if (read(worker->outcomes, outcome, sizeof(*outcome)) !=
		    sizeof(*outcome) ||
	    (unsigned)outcome->verdict >= VERDICT_COUNT ||
	    outcome->latency_count > OUTCOME_MAX_LATENCIES) {
		int status = end_worker(worker);
		char *detail =
			WIFSIGNALED(status)
				? cli_format("its process ended: %s",
					     strsignal(WTERMSIG(status)))
				: cli_format("its process exited with %d",
					     WEXITSTATUS(status));
		set_outcome(outcome, VERDICT_FAILED, detail);
		free(detail);
	} else if (outcome->is_workers_last) {
		/* The pipe closes when it has removed its state file and gone.
		 */
		await(worker, min_u64(deadline_ms, suite_deadline_ms));
		end_worker(worker);
	}
}

enum cli_status
suite_run(int ordinal, struct outcome *outcomes)
{
	struct preload_choice choice = {.pool = true};
	struct suite suite = {.ordinal = ordinal, .outcomes = outcomes};
	enum cli_status status = preload_prepare(&suite.preload, &choice);
	if (status != CLI_OK)
		return status;
	suite.path = self_path();
	if (!suite.path)
		status = CLI_SYSTEM;
	signal(SIGCHLD, SIG_DFL);

	uint64_t deadline_ms = clock_now_ms() + SUITE_LIMIT_MS;
	struct worker worker = {0};
	for (size_t i = 0; i < check_count && status == CLI_OK; i++) {
		if (!worker.pid && clock_now_ms() >= deadline_ms) {
			set_outcome(&outcomes[i], VERDICT_SKIPPED,
				    "the minute ran out");
		} else if (worker.pid || start_worker(&worker, &suite, i)) {
			collect(&worker, deadline_ms, &outcomes[i]);
		} else {
			cli_say("cannot start a process: %s", strerror(errno));
			status = CLI_SYSTEM;
		}
	}
	free(suite.path);
	preload_clean_up(&suite.preload);
	return status;
}
