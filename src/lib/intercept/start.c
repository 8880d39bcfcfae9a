/* How the library starts and ends. Nothing happens before CUDA is used. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/elf.h"
#include "frameworks/environment.h"
#include "intercept/hooks.h"
#include "process/background.h"

atomic_bool hook_is_ready;

/* Another preload's _exit, or libc's. Found early, since _exit cannot lock. */
static void (*next_exit)(int status);

static const char *_Atomic unknown_abi;

void
hook_note_unknown_abi(const char *name)
{
	unknown_abi = name;
	if (name && process_state == PROCESS_ACTIVE)
		WARN_ONCE(
			"the job uses a form of %s that is newer than this vrampool; those calls are not seen or capped",
			name);
}

enum hook_path
hook_start(void)
{
	if (process_state != PROCESS_PASSIVE)
		config_load();
	if (!driver_load())
		return HOOK_NO_DRIVER;

	/* This fails until cuInit has succeeded, and starts nothing. */
	int count;
	if (process_state == PROCESS_PASSIVE ||
	    driver.device_count(&count) != CUDA_SUCCESS)
		return HOOK_FORWARD;
	process_activate();
	hook_note_unknown_abi(unknown_abi);
	background_start();
	hook_is_ready = true;
	return HOOK_SERVE;
}

DEFINE_HOOK(hook_init, unsigned flags)
{
	if (hook_enter() == HOOK_NO_DRIVER)
		return CUDA_ERROR_SHARED_OBJECT_INIT_FAILED;
	CUresult result = driver.init(flags);
	if (result == CUDA_SUCCESS)
		hook_enter();
	return result;
}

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
