#include "process/undelivered.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool
field_is(const char *status, const char *name, bool has_sigterm)
{
	const char *field = strstr(status, name);
	return field &&
	       (strtoull(field + strlen(name), NULL, 16) >> (SIGTERM - 1) &
		1) == has_sigterm;
}

bool
undelivered_has_sigterm(void)
{
	sigset_t pending;
	if (sigpending(&pending) != 0 || !sigismember(&pending, SIGTERM))
		return false;
	int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return false;
	char status[16384] = "";
	ssize_t length = read(file, status, sizeof(status) - 1);
	close(file);
	/* sigwait() unblocks the signal too, but its thread's state is not D.
	 */
	return length > 0 && strstr(status, "\nState:\tD") &&
	       field_is(status, "\nShdPnd:", true) &&
	       field_is(status, "\nSigBlk:", false);
}
