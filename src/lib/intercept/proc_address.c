/* cuGetProcAddress: the driver answers first, and known ABIs are swapped. */
#include <string.h>

#include "intercept/hooks.h"

#define LEGACY false
#define PER_THREAD true

const struct hook hook_table[] = {
#define HOOK(name, suffix, version, flavour, ...)                              \
	{#name, #name #suffix, version, flavour,                               \
	 (void (*)(void))hook_##name##suffix},
#include "intercept/hooks.def"
};

const size_t hook_count = sizeof(hook_table) / sizeof(hook_table[0]);

static void *
ask_driver(const char *name, int version, cuuint64_t flags, bool has_status)
{
	void *function = NULL;
	CUresult result =
		has_status ? driver.get_proc_address(name, &function, version,
						     flags, NULL)
			   : driver.get_proc_address_v1(name, &function,
							version, flags);
	return result == CUDA_SUCCESS ? function : NULL;
}

/* The newest ABI up to `version`, in the flavour asked for if there is one. */
static const struct hook *
find_hook(const char *name, int version, bool wants_per_thread)
{
	const struct hook *best = NULL;
	for (size_t i = 0; i < hook_count; i++) {
		const struct hook *hook = &hook_table[i];
		if (hook->version <= version &&
		    (wants_per_thread || !hook->is_per_thread) &&
		    strcmp(hook->name, name) == 0 &&
		    (!best || hook->version > best->version ||
		     (hook->version == best->version && hook->is_per_thread)))
			best = hook;
	}
	return best;
}

static void
swap(const char *name, void **function, int version, cuuint64_t flags,
     bool has_status)
{
	if (!name || !function || !*function || config_is_disabled())
		return;
	const struct hook *hook = find_hook(
		name, version,
		flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
	if (!hook)
		return;

	/* A later CUDA may have given the name a signature that we lack. */
	if (version == hook->version ||
	    *function == ask_driver(name, hook->version, flags, has_status))
		*function = (void *)hook->function;
	else
		hook_note_unknown_abi(hook->name);
}

CUresult
hook_cuGetProcAddress(const char *name, void **function, int version,
		      cuuint64_t flags)
{
	if (!driver_load())
		return CUDA_ERROR_SHARED_OBJECT_INIT_FAILED;
	CUresult result =
		driver.get_proc_address_v1(name, function, version, flags);
	if (result == CUDA_SUCCESS)
		swap(name, function, version, flags, false);
	return result;
}

CUresult
hook_cuGetProcAddress_v2(const char *name, void **function, int version,
			 cuuint64_t flags,
			 CUdriverProcAddressQueryResult *status)
{
	if (!driver_load())
		return CUDA_ERROR_SHARED_OBJECT_INIT_FAILED;
	CUresult result =
		driver.get_proc_address(name, function, version, flags, status);
	if (result == CUDA_SUCCESS)
		swap(name, function, version, flags, true);
	return result;
}
