#include "process/disposition.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/elf.h"
#include "compat/unsanitized.h"

/* The C library sets this one itself, and its headers do not name it. */
#define FLAG_RESTORER 0x04000000U

/* The flags in which our actions may differ from the job's. */
#define OWN_FLAGS                                                              \
	(SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESETHAND | FLAG_RESTORER)

typedef void full_handler(int number, siginfo_t *info, void *context);

/* Set once, by disposition_start(). */
static int (*next_sigaction)(int number, const struct sigaction *action,
			     struct sigaction *old);
static disposition_handler *in_place_of_default;
static atomic_int owner_pid;

static atomic_bool is_suspended;

/* What the job had set. The kernel keeps its mask and its other flags. */
static atomic_uint default_flags;
static atomic_uint one_shot_flags;
static full_handler *_Atomic one_shot_handler;

/* Each change that we know of raises it. It is odd while on_default is set. */
static atomic_uint version;

static void on_default(int number, siginfo_t *info, void *context);
static void on_one_shot(int number, siginfo_t *info, void *context);

/* Stands for SIG_DFL, with the job's flags, until a change has ended. */
UNSANITIZED static void
on_new_default(int number)
{
	on_default(number, NULL, NULL);
}

UNSANITIZED static void
note_change(bool is_ours)
{
	unsigned seen = version;
	while (!atomic_compare_exchange_weak(&version, &seen,
					     (seen | 1) + 1 + is_ours))
		continue;
}

UNSANITIZED static bool
is_owner(void)
{
	return owner_pid && getpid() == owner_pid;
}

/* If another thread has set an action since `seen` was read, that one stays. */
UNSANITIZED static bool
replace(const struct sigaction *seen, const struct sigaction *wanted)
{
	struct sigaction old;
	if (next_sigaction(SIGTERM, wanted, &old) != 0)
		return false;
	if (old.sa_handler == seen->sa_handler)
		return true;
	next_sigaction(SIGTERM, &old, NULL);
	return false;
}

UNSANITIZED static void
install(void)
{
	struct sigaction seen;
	if (is_suspended || next_sigaction(SIGTERM, NULL, &seen) != 0)
		return;
	struct sigaction ours = seen;
	unsigned flags = (unsigned)seen.sa_flags;
	if (seen.sa_handler == SIG_DFL || seen.sa_handler == on_new_default) {
		default_flags = flags;
		ours.sa_sigaction = on_default;
		ours.sa_flags =
			(int)((flags & ~OWN_FLAGS) | SA_SIGINFO | SA_ONSTACK);
		note_change(replace(&seen, &ours));
	} else if (seen.sa_sigaction == on_default) {
		note_change(true);
	} else if (flags & SA_RESETHAND && seen.sa_handler != SIG_IGN &&
		   seen.sa_sigaction != on_one_shot) {
		one_shot_flags = flags;
		one_shot_handler = seen.sa_sigaction;
		ours.sa_sigaction = on_one_shot;
		replace(&seen, &ours);
	}
}

/* The kernel has just restored the default, and no wrapper has seen that. */
UNSANITIZED static void
on_one_shot(int number, siginfo_t *info, void *context)
{
	full_handler *handler = one_shot_handler;
	disposition_end_change();
	/* A handler with one parameter ignores the other registers. */
	handler(number, info, context);
}

UNSANITIZED static void
on_default(int number, siginfo_t *info, void *context)
{
	(void)number;
	int saved_errno = errno;
	unsigned seen_version = version;
	struct sigaction now;
	next_sigaction(SIGTERM, NULL, &now);
	bool is_set = now.sa_sigaction == on_default;
	bool has_info = is_set && now.sa_flags & SA_SIGINFO;
	/*
	 * A handler that was set past our wrappers has read this one as the old
	 * one, and may call it. It would not have called SIG_DFL.
	 */
	bool is_chained =
		!is_set && seen_version % 2 && seen_version == version;
	if (!is_chained && is_owner())
		in_place_of_default(has_info ? info : NULL,
				    has_info ? context : NULL);
	else if (!is_chained)
		disposition_raise_default();
	errno = saved_errno;
}

UNSANITIZED void
disposition_raise_default(void)
{
	/* On both architectures, zeros are SIG_DFL in the kernel's layout. */
	static const uint64_t default_action[4];
	static const uint64_t mask = UINT64_C(1) << (SIGTERM - 1);
	syscall(SYS_rt_sigaction, SIGTERM, default_action, NULL, sizeof(mask));
	syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), SIGTERM);
	syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &mask, NULL, sizeof(mask));
}

UNSANITIZED sighandler_t
disposition_hide_handler(sighandler_t handler)
{
	struct sigaction action = {.sa_handler = handler};
	disposition_hide(&action);
	return action.sa_handler;
}

UNSANITIZED void
disposition_hide(struct sigaction *action)
{
	unsigned flags;
	if (action->sa_sigaction == on_default) {
		action->sa_handler = SIG_DFL;
		flags = default_flags;
	} else if (action->sa_sigaction == on_one_shot) {
		action->sa_sigaction = one_shot_handler;
		flags = one_shot_flags;
	} else {
		if (action->sa_handler == on_new_default)
			action->sa_handler = SIG_DFL;
		return;
	}
	action->sa_flags = (int)(((unsigned)action->sa_flags & ~OWN_FLAGS) |
				 (flags & OWN_FLAGS));
	if (!(flags & FLAG_RESTORER))
		action->sa_restorer = NULL;
}

UNSANITIZED sighandler_t
disposition_begin_change(sighandler_t handler)
{
	if (!is_owner())
		return handler;
	note_change(false);
	return handler == SIG_DFL && !is_suspended ? on_new_default : handler;
}

UNSANITIZED void
disposition_end_change(void)
{
	int saved_errno = errno;
	if (is_owner())
		install();
	errno = saved_errno;
}

bool
disposition_is_default(void)
{
	struct sigaction now;
	/* TSan must see this load, which orders the next one. */
	return owner_pid == getpid() &&
	       next_sigaction(SIGTERM, NULL, &now) == 0 &&
	       disposition_hide_handler(now.sa_handler) == SIG_DFL;
}

static void
uninstall(void)
{
	struct sigaction seen;
	note_change(false);
	if (next_sigaction(SIGTERM, NULL, &seen) != 0)
		return;
	struct sigaction jobs = seen;
	disposition_hide(&jobs);
	if (jobs.sa_handler == SIG_DFL && seen.sa_handler != SIG_DFL)
		replace(&seen, &jobs);
}

void
disposition_suspend(void)
{
	if (owner_pid != getpid())
		return;
	is_suspended = true;
	uninstall();
}

void
disposition_resume(void)
{
	is_suspended = false;
	disposition_end_change();
}

void
disposition_start(disposition_handler *handler)
{
	next_sigaction = elf_symbol_after(&owner_pid, "sigaction");
	if (!next_sigaction)
		return;
	in_place_of_default = handler;
	pthread_atfork(NULL, NULL, uninstall);
	owner_pid = getpid();
	install();
}
