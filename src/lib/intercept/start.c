/* How the library starts and ends. Nothing happens before CUDA is used. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "frameworks/environment.h"
#include "intercept/interposer.h"
#include "intercept/libc.h"
#include "process/lifecycle.h"

WRAPS(_exit)

__attribute__((constructor)) static void
on_load(void)
{
	process_load();
	environment_prepare();
}

__attribute__((destructor)) static void
on_unload(void)
{
	interposer_check_at_exit();
	process_finish();
}

/* Workers of Python's multiprocessing leave this way. */
EXPORT void
_exit(int status)
{
	interposer_check_at_exit();
	process_finish();
	void (*next)(int status) = next__exit;
	if (next)
		next(status);
	for (;;)
		syscall(SYS_exit_group, status);
}

EXPORT void
_Exit(int status)
{
	_exit(status);
}
