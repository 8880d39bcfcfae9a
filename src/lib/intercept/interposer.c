#include "intercept/interposer.h"

#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

#include "base/elf.h"
#include "common/config.h"
#include "common/gate_bypass.h"
#include "driver/driver.h"
#include "process/lifecycle.h"

bool interposer_dlsym_was_reached;

/* The dlsym that the job calls, unless that is ours. Constant after loading. */
static void *(*earlier_dlsym)(void *handle, const char *name);
static pid_t loading_pid;

static bool
share_library(const void *a, const void *b)
{
	char path[1];
	uintptr_t bases[2];
	return elf_locate(a, path, sizeof(path), &bases[0]) &&
	       elf_locate(b, path, sizeof(path), &bases[1]) &&
	       bases[0] == bases[1];
}

static void
warn(const void *address)
{
	char name[NAME_MAX + 1] = "another library";
	elf_file_name(address, name, sizeof(name));
	gate_bypass_note(BYPASS_INTERPOSER, name);
	process_activate();
	if (process_state == PROCESS_ACTIVE)
		WARN_ONCE(
			"%s also intercepts the job's calls; those that it takes may not be pooled or capped, and those that vrampool takes may not reach it",
			name);
}

void
interposer_note_answer(const void *found, const void *next_dlsym)
{
	if (share_library(found, next_dlsym))
		warn(found);
}

/* Whether the first library to export a way to allocate also wraps dlsym. */
static bool
exports_driver_calls(const void *wrapper)
{
	static const char *const names[] = {"cuMemAlloc_v2", "cuGetProcAddress",
					    "cuGetProcAddress_v2"};
	for (size_t i = 0; wrapper && i < sizeof(names) / sizeof(*names); i++)
		if (share_library(elf_startup_symbol(names[i]), wrapper))
			return true;
	return false;
}

static bool
is_reached_by_lookups(void)
{
	if (!__atomic_load_n(&interposer_dlsym_was_reached, __ATOMIC_RELAXED))
		earlier_dlsym(RTLD_DEFAULT, "vrampool_version");
	return __atomic_load_n(&interposer_dlsym_was_reached, __ATOMIC_RELAXED);
}

void
interposer_check(void)
{
	void *later = elf_symbol_after(&loading_pid, "dlsym");
	if (earlier_dlsym && (exports_driver_calls((void *)earlier_dlsym) ||
			      !is_reached_by_lookups()))
		warn((void *)earlier_dlsym);
	else if (exports_driver_calls(later))
		warn(later);
}

void
interposer_check_at_exit(void)
{
	/* A child of vfork() shares our memory, but not our pid. */
	if (!earlier_dlsym || process_state != PROCESS_NEW ||
	    getpid() != loading_pid)
		return;
	PFN_cuDeviceGetCount_v2000 count_devices =
		elf_symbol(DRIVER_SONAME, "cuDeviceGetCount");
	CUresult result = count_devices ? count_devices(&(int){0})
					: CUDA_ERROR_NOT_INITIALIZED;
	if (result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED)
		warn((void *)earlier_dlsym);
}

__attribute__((constructor)) static void
find_earlier_dlsym(void)
{
	void *first = elf_startup_symbol("dlsym");
	if (first && elf_is_loaded_before(first, &loading_pid))
		earlier_dlsym = first;
	loading_pid = getpid();
}
