/* Jobs that deal with SIGTERM themselves. See test_sigterm.py. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "job.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

sighandler_t bsd_signal(int number, sighandler_t handler);

static volatile sig_atomic_t call_count;
static struct sigaction previous;

static bool
has(const char *word)
{
	return strstr(job_argument, word) != NULL;
}

static void
count(int number)
{
	call_count += number == SIGTERM;
}

static void
count_with_info(int number, siginfo_t *info, void *context)
{
	call_count += number == SIGTERM && info->si_pid == getpid() && context;
}

static const char *
name_of(sighandler_t handler)
{
	struct sigaction with_info = {.sa_sigaction = count_with_info};
	return handler == SIG_DFL                ? "default"
	       : handler == SIG_IGN              ? "ignore"
	       : handler == SIG_HOLD             ? "hold"
	       : handler == count                ? "count"
	       : handler == with_info.sa_handler ? "count_with_info"
						 : "unknown";
}

static void
show(const char *step, sighandler_t old)
{
	struct sigaction now;
	OK(sigaction(SIGTERM, NULL, &now));
	printf("%s: was %s, is %s, flags %x, masks %d, calls %d\n", step,
	       name_of(old), name_of(now.sa_handler), now.sa_flags,
	       sigismember(&now.sa_mask, SIGUSR1), call_count);
}

static sighandler_t
set_action(struct sigaction action)
{
	sigaddset(&action.sa_mask, SIGUSR1);
	OK(sigaction(SIGTERM, &action, &previous));
	return previous.sa_handler;
}

static sighandler_t
by_sigaction(int number, sighandler_t handler)
{
	(void)number;
	return set_action((struct sigaction){.sa_handler = handler,
					     .sa_flags = SA_NODEFER});
}

static sighandler_t
by_resethand(int number, sighandler_t handler)
{
	(void)number;
	return set_action((struct sigaction){.sa_handler = handler,
					     .sa_flags = SA_RESETHAND});
}

static const struct setter {
	const char *name;
	sighandler_t (*set)(int number, sighandler_t handler);
} setters[] = {
	{"sigaction", by_sigaction}, {"resethand", by_resethand},
	{"signal", signal},          {"bsd_signal", bsd_signal},
	{"ssignal", ssignal},        {"sysv_signal", sysv_signal},
	{"sigset", sigset},          {"__sysv_signal", __sysv_signal},
};

static const struct setter *
chosen_setter(void)
{
	size_t length = strcspn(job_argument, ",");
	size_t i = 0;
	while (strlen(setters[i].name) != length ||
	       strncmp(setters[i].name, job_argument, length) != 0)
		CHECK(++i < sizeof(setters) / sizeof(*setters));
	return &setters[i];
}

/* The argument is a setter's name, and then perhaps ",early". */
JOB(sigterm_read_back)
{
	const struct setter *setter = chosen_setter();
	if (!has("early"))
		job_malloc(2 * MIB);
	show("start", SIG_DFL);
	show("handler", setter->set(SIGTERM, count));
	job_malloc(2 * MIB);
	show("cuda", SIG_DFL);
	raise(SIGTERM);
	show("raised", SIG_DFL);
	show("ignore", setter->set(SIGTERM, SIG_IGN));
	raise(SIGTERM);
	show("default", setter->set(SIGTERM, SIG_DFL));
	OK(siginterrupt(SIGTERM, has("early")));
	show("siginterrupt", SIG_DFL);
	show("info", set_action((struct sigaction){
			     .sa_sigaction = count_with_info,
			     .sa_flags = SA_SIGINFO | SA_RESETHAND}));
	raise(SIGTERM);
	show("raised", SIG_DFL);
	show("default", setter->set(SIGTERM, SIG_DFL));
	fflush(stdout);
	raise(SIGTERM);
}

static void
clean_up_and_raise(int number)
{
	CHECK(write(STDOUT_FILENO, "cleaned up\n", 11) == 11);
	/* These two have restored the default already. */
	if (!has("resethand") && !has("sysv"))
		chosen_setter()->set(number, SIG_DFL);
	raise(number);
}

JOB(sigterm_raise_again)
{
	if (!has("early"))
		job_malloc(2 * MIB);
	chosen_setter()->set(SIGTERM, clean_up_and_raise);
	job_malloc(2 * MIB);
	job_rendezvous("ready");
}

static void
call_previous(int number, siginfo_t *info, void *context)
{
	call_count++;
	if (has("restore")) {
		OK(sigaction(number, &previous, NULL));
		raise(number);
	} else if (previous.sa_flags & SA_SIGINFO) {
		previous.sa_sigaction(number, info, context);
	} else if (previous.sa_handler != SIG_DFL) {
		previous.sa_handler(number);
	}
}

JOB(sigterm_chain)
{
	job_malloc(2 * MIB);
	__typeof__(sigaction) *set = sigaction;
	/* A library that is loaded with RTLD_DEEPBIND gets this one. */
	if (has("unseen"))
		set = dlsym(dlopen("libc.so.6", RTLD_LAZY), "sigaction");
	OK(set(SIGTERM,
	       &(struct sigaction){.sa_sigaction = call_previous,
				   .sa_flags = SA_SIGINFO},
	       &previous));
	raise(SIGTERM);
	EQUAL(call_count, 1);
}

JOB(sigterm_ignore_and_exec)
{
	if (!has("early"))
		job_malloc(2 * MIB);
	signal(SIGTERM, SIG_IGN);
	job_malloc(2 * MIB);
	raise(SIGTERM);
	execlp("sh", "sh", "-c", "kill $$; echo went on", NULL);
}

/* Our threads start while it is not blocked, and must not take it. */
JOB(sigterm_take_when_blocked)
{
	job_malloc(2 * MIB);
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	OK(sigprocmask(SIG_BLOCK, &set, NULL));
	OK(kill(getpid(), SIGTERM));
	struct signalfd_siginfo info = {0};
	if (has("signalfd"))
		CHECK(read(signalfd(-1, &set, 0), &info, sizeof(info)) > 0);
	else if (has("sigwait"))
		OK(sigwait(&set, (int *)&info.ssi_signo));
	else
		return;
	EQUAL(info.ssi_signo, SIGTERM);
}
