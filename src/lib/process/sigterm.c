#include "process/sigterm.h"

#include <pthread.h>
#include <string.h>
#include <ucontext.h>

#include "base/futex.h"
#include "base/message.h"
#include "common/thread.h"
#include "compat/unsanitized.h"
#include "process/disposition.h"
#include "process/undelivered.h"

/*
 * The handler may have interrupted anything, on a small stack. So it makes only
 * system calls, and none that a sanitizer intercepts.
 */

/* The process ends by then, even with no summary. */
#define LIMIT_MS 3000

/* A thread that was let go on is interrupted again after this long. */
#define REPEAT_NS 250000

/* How often our thread looks for a signal that cannot reach the handler. */
#define LOOK_INTERVAL_MS 500

/* The linker gives these: the library's first byte, and its code's end. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

_Thread_local volatile bool sigterm_is_deferred;

/* Set once, by sigterm_start(). */
static bool (*finish_process)(void);
static atomic_int owner_pid;

static _Atomic uint64_t deadline_ms; /* 0 until the signal has come. */
static atomic_uint has_come;         /* A futex, for our thread. */

UNSANITIZED static uint64_t
now_ms(void)
{
	struct timespec now;
	syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

UNSANITIZED static void
sleep_ms(long duration_ms)
{
	struct timespec duration = {.tv_nsec = duration_ms * 1000000};
	syscall(SYS_nanosleep, &duration, NULL);
}

UNSANITIZED static uint64_t
change_mask(int how, uint64_t mask)
{
	uint64_t old = 0;
	syscall(SYS_rt_sigprocmask, how, &mask, &old, sizeof(mask));
	return old;
}

UNSANITIZED static _Noreturn void
die(void)
{
	/* Another thread may set a handler at just that moment. */
	for (;;)
		disposition_raise_default();
}

/* Our thread normally ends the process long before the deadline. */
UNSANITIZED static _Noreturn void
wait_for_death(void)
{
	/* A handler of the job's could jump out of here. */
	change_mask(SIG_BLOCK, UINT64_MAX);
	while (now_ms() < deadline_ms)
		sleep_ms(20);
	die();
}

UNSANITIZED static bool
was_in_our_code(const ucontext_t *context)
{
#if defined(__x86_64__)
	uintptr_t address = (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#else
	uintptr_t address = context->uc_mcontext.pc;
#endif
	return address >= (uintptr_t)__ehdr_start &&
	       address < (uintptr_t)__etext;
}

UNSANITIZED static bool
may_hold_our_lock(const siginfo_t *info, const void *context)
{
	if (!info)
		return false;
	/* A handler that has interrupted a hook must not get past raise(). */
	bool is_own = (info->si_code == SI_TKILL || info->si_code == SI_USER) &&
		      info->si_pid == owner_pid;
	return was_in_our_code(context) ||
	       (!is_own && (sigterm_is_deferred || this_thread.caller));
}

UNSANITIZED static bool
repeat_signal_soon(void)
{
	static _Thread_local struct {
		bool exists;
		int id;
	} timer __attribute__((tls_model("initial-exec")));
	static const struct itimerspec soon = {.it_value.tv_nsec = REPEAT_NS};
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
				 .sigev_signo = SIGTERM,
				 ._sigev_un._tid = (pid_t)syscall(SYS_gettid)};
	if (!timer.exists)
		timer.exists = syscall(SYS_timer_create, CLOCK_MONOTONIC,
				       &event, &timer.id) == 0;
	return timer.exists &&
	       syscall(SYS_timer_settime, timer.id, 0, &soon, NULL) == 0;
}

UNSANITIZED static void
begin_ending(void)
{
	uint64_t none = 0;
	atomic_compare_exchange_strong(&deadline_ms, &none,
				       now_ms() + LIMIT_MS);
	has_come = true;
	syscall(SYS_futex, &has_come, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* It never returns into the job's own code, which would see EINTR. */
UNSANITIZED static void
on_signal(const siginfo_t *info, const void *context)
{
	begin_ending();
	if (now_ms() >= deadline_ms || !may_hold_our_lock(info, context) ||
	    !repeat_signal_soon())
		wait_for_death();
}

void
sigterm_wait_if_ending(void)
{
	if (!owner_pid || getpid() != owner_pid)
		return;
	/* This takes a signal that waits for another thread to be scheduled. */
	change_mask(SIG_SETMASK,
		    change_mask(SIG_BLOCK, UINT64_C(1) << (SIGTERM - 1)));
	if (deadline_ms)
		wait_for_death();
}

static void *
run(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "vrampool-signal");
	while (!has_come) {
		futex_wait(&has_come, false, LOOK_INTERVAL_MS);
		if (!has_come && undelivered_has_sigterm() &&
		    disposition_is_default())
			begin_ending();
	}
	while (!finish_process() && now_ms() < deadline_ms)
		sleep_ms(1);
	die();
}

void
sigterm_start(bool (*finish)(void))
{
	/* The kernel drops its SIGTERM, but only while there is no handler. */
	if (getpid() == 1)
		return;
	finish_process = finish;
	int error = thread_spawn(run);
	if (error) {
		message(LEVEL_WARN,
			"cannot start the thread that waits for SIGTERM (%s); that signal will leave no summary",
			strerror(error));
		return;
	}
	owner_pid = getpid();
	disposition_start(on_signal);
}
