/* cuGetProcAddress: the driver answers first, and known ABIs are swapped. */
#include <string.h>

#include "base/elf.h"
#include "intercept/gate.h"
#include "intercept/hooks.h"
#include "intercept/stubs.h"
#include "intercept/unknown_capture.h"

/* The last release that entry_points.toml covers. */
#define NEWEST_KNOWN_VERSION 13050

#define LEGACY false
#define PER_THREAD true

/* clang-format off */
#define HOOK(name, suffix, ...) void entry_##name##suffix(void);
#define RETRIED HOOK
#include "intercept/hooks.def"
#include "intercept/retried.def"
#undef HOOK
#undef RETRIED

#define ROW(name, symbol, version, flavour, is_route, function) {name, symbol, version, flavour, is_route, (void (*)(void))(function)},
#define ENTRY_CUSTOM(hook, entry) hook
#define ENTRY_SERVE(hook, entry) entry
#define ENTRY_ALLOCATE(hook, entry) entry
#define HOOK(name, suffix, version, flavour, class, ...) \
	ROW(#name, #name #suffix, version, flavour, true, ENTRY_##class(hook_##name##suffix, entry_##name##suffix))
#define RETRIED(name, suffix, version, flavour, ...) \
	ROW(#name, #name #suffix, version, flavour, false, entry_##name##suffix)
/* clang-format on */

const struct hook hook_table[] = {
#include "intercept/hooks.def"   /* NOLINT(readability-duplicate-include) */
#include "intercept/retried.def" /* NOLINT(readability-duplicate-include) */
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

/* A later CUDA may have given a passive name another meaning. */
static bool
is_passive(const char *name, const void *function, int version,
	   cuuint64_t flags, bool has_status)
{
	return gate_is_passive(name) &&
	       (version <= NEWEST_KNOWN_VERSION ||
		function == ask_driver(name, NEWEST_KNOWN_VERSION, flags,
				       has_status));
}

static void
swap(const char *name, void **function, int version, cuuint64_t flags,
     bool has_status)
{
	if (!name || !function || !*function || config_is_disabled())
		return;
	bool is_per_thread =
		flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
	const struct hook *hook = find_hook(name, version, is_per_thread);

	/* A later CUDA may have given the name a signature that we lack. */
	if (hook && elf_symbol(DRIVER_SONAME, hook->symbol) &&
	    (version == hook->version ||
	     *function == ask_driver(name, hook->version, flags, has_status))) {
		*function = (void *)hook->function;
		return;
	}
	if (unknown_capture_is_named(name))
		*function = unknown_capture_wrap(*function, is_per_thread);
	else if (hook)
		hook_note_unknown_abi(hook->name, hook->is_route);
	if (call_gate_is_on() &&
	    !is_passive(name, *function, version, flags, has_status))
		*function = stubs_wrap(*function);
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
