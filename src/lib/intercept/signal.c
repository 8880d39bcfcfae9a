/* The calls by which a job sets or reads what SIGTERM does. */
#include <signal.h>

#include "compat/unsanitized.h"
#include "intercept/libc.h"
#include "process/disposition.h"
#include "process/sigterm.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

sighandler_t bsd_signal(int number, sighandler_t handler);
int __sigaction(int number, const struct sigaction *action,
		struct sigaction *old);

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

/* Without us the process would be dead by now, so a new handler is too late. */
static sighandler_t
begin_change(sighandler_t handler)
{
	sigterm_wait_if_ending();
	return disposition_begin_change(handler);
}

WRAPS(sigaction)

/* A sanitizer's runtime calls this before it is ready itself. */
EXPORT UNSANITIZED int
sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	__typeof__(sigaction) *next = next_sigaction;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	next = next ? next : __sigaction;
#else
	next = next ? next : NEXT(sigaction);
#endif
	if (number != SIGTERM)
		return next(number, action, old);
	struct sigaction wanted;
	if (action) {
		wanted = *action;
		wanted.sa_handler = begin_change(wanted.sa_handler);
	}
	int result = next(number, action ? &wanted : NULL, old);
	if (result == 0 && old)
		disposition_hide(old);
	if (action)
		disposition_end_change();
	return result;
}

static sighandler_t
set_handler(sighandler_t (*next)(int number, sighandler_t handler), int number,
	    sighandler_t handler)
{
	if (number != SIGTERM)
		return next(number, handler);
	sighandler_t old =
		disposition_hide_handler(next(number, begin_change(handler)));
	disposition_end_change();
	return old;
}

/* The C library's own do not come back through sigaction(). */
#define SETS_HANDLER(name)                                                     \
	WRAPS(name)                                                            \
	EXPORT sighandler_t name(int number, sighandler_t handler)             \
	{                                                                      \
		return set_handler(NEXT(name), number, handler);               \
	}

SETS_HANDLER(signal)
SETS_HANDLER(bsd_signal)
SETS_HANDLER(ssignal)
SETS_HANDLER(sysv_signal)
SETS_HANDLER(__sysv_signal) /* signal(), in a program of strict ISO C. */
SETS_HANDLER(sigset)

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
