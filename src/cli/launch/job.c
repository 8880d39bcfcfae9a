#include "cli/launch/job.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* How we handled signals before the job, which must start out the same. */
struct signal_state {
	sigset_t mask;
	struct sigaction child_action;
};

static _Noreturn void
execute(const struct preload *preload, char **arguments)
{
	preload_export(preload);
	execvp(arguments[0], arguments);

	int error = errno;
	bool searched = error == ENOENT && !strchr(arguments[0], '/');
	cli_say("cannot run '%s': %s", arguments[0],
		searched ? "command not found" : strerror(error));
	_exit(error == ENOENT ? CLI_NOT_FOUND : CLI_CANNOT_EXECUTE);
}

/* Blocks the signals that we wait for, which are returned in `watched`. */
static void
take_signals(sigset_t *watched, struct signal_state *before)
{
	/* The terminal stops our whole group, and the shell must see us stop.
	 */
	sigfillset(watched);
	sigdelset(watched, SIGTSTP);
	sigdelset(watched, SIGTTIN);
	sigdelset(watched, SIGTTOU);
	sigprocmask(SIG_BLOCK, watched, &before->mask);
	/* An ignored SIGCHLD would throw the job's status away. */
	sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL},
		  &before->child_action);
}

static void
restore_signals(const struct signal_state *before)
{
	sigaction(SIGCHLD, &before->child_action, NULL);
	sigprocmask(SIG_SETMASK, &before->mask, NULL);
}

static bool
job_lacks_signal(const siginfo_t *signal, pid_t job)
{
	if (signal->si_signo == SIGCHLD)
		return false;
	/* A hang-up goes to the session's leader alone. */
	if (signal->si_signo == SIGHUP && getsid(0) == getpid())
		return true;
	/* A terminal's keys, and the job's own kill(0), reach the whole group.
	 */
	return signal->si_code != SI_KERNEL && signal->si_pid != job;
}

static enum cli_status
wait_for(pid_t job, const sigset_t *watched, int *wait_status)
{
	pid_t ended;

	while ((ended = waitpid(job, wait_status, WNOHANG)) == 0) {
		siginfo_t signal;
		if (sigwaitinfo(watched, &signal) > 0 &&
		    job_lacks_signal(&signal, job))
			kill(job, signal.si_signo);
	}
	if (ended == job)
		return CLI_OK;
	cli_say("cannot wait for the job: %s", strerror(errno));
	return CLI_SYSTEM;
}

/* Cleans `preload` up, before any signal that is pending can end us. */
static enum cli_status
supervise(struct preload *preload, char **arguments, int *wait_status)
{
	enum cli_status status = CLI_SYSTEM;
	struct signal_state before;
	sigset_t watched;
	pid_t supervisor = getpid();

	take_signals(&watched, &before);
	pid_t job = fork();
	if (job == 0) {
		/* SIGKILL is the one fatal signal that we cannot pass on. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() != supervisor)
			_exit(CLI_SYSTEM);
		restore_signals(&before);
		execute(preload, arguments);
	}
	if (job > 0)
		status = wait_for(job, &watched, wait_status);
	else
		cli_say("cannot start a process: %s", strerror(errno));
	preload_clean_up(preload);
	restore_signals(&before);
	return status;
}

enum cli_status
job_run(const struct preload_choice *choice, char **arguments, int *wait_status)
{
	struct preload preload;
	enum cli_status status = preload_prepare(&preload, choice);

	return status == CLI_OK ? supervise(&preload, arguments, wait_status)
				: status;
}

enum cli_status
job_become(const struct preload_choice *choice, char **arguments,
	   void (*afterwards)(void))
{
	struct preload preload;
	enum cli_status status = preload_prepare(&preload, choice);
	if (status != CLI_OK)
		return status;
	if (!preload.scratch && !afterwards)
		execute(&preload, arguments);

	int wait_status;
	status = supervise(&preload, arguments, &wait_status);
	if (status != CLI_OK)
		return status;
	/* A closed stderr must not replace the job's status with a signal. */
	signal(SIGPIPE, SIG_IGN);
	if (afterwards)
		afterwards();
	job_end_alike(wait_status);
}

void
job_end_alike(int wait_status)
{
	if (WIFEXITED(wait_status))
		exit(WEXITSTATUS(wait_status));

	int number = WTERMSIG(wait_status);
	sigset_t fatal;
	sigemptyset(&fatal);
	sigaddset(&fatal, number);
	/* Our core file would replace the job's. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	signal(number, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	raise(number);
	/* A container's first process survives even that. */
	_exit(128 + number);
}
