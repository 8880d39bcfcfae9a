/* How the library starts and ends. Nothing happens before CUDA is used. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/elf.h"
#include "common/config.h"
#include "frameworks/environment.h"
#include "process/lifecycle.h"

/* Another preload's _exit, or libc's. Found early, since _exit cannot lock. */
static void (*next_exit)(int status);

__attribute__((constructor)) static void
on_load(void)
{
	next_exit = (void (*)(int))elf_symbol_after(&next_exit, "_exit");
	config_remember_environment();
	if (!config_is_disabled())
		environment_prepare();
}

__attribute__((destructor)) static void
on_unload(void)
{
	process_finish();
}

/* Workers of Python's multiprocessing leave this way, with no destructors. */
__attribute__((visibility("default"))) void
_exit(int status)
{
	process_finish();
	if (next_exit)
		next_exit(status);
	for (;;)
		syscall(SYS_exit_group, status);
}

__attribute__((visibility("default"))) void
_Exit(int status)
{
	_exit(status);
}
