/*
 * The C half of dlsym. It swaps in a hook or a stub only where the lookup would
 * give the driver's or NVML's own function; every other lookup goes on
 * untouched.
 */
#include <dlfcn.h>
#include <string.h>

#include "base/elf.h"
#include "compat/unsanitized.h"
#include "driver/nvml.h"
#include "intercept/gate.h"
#include "intercept/hooks.h"
#include "intercept/interposer.h"
#include "intercept/stubs.h"
#include "intercept/unknown_capture.h"

/*
 * A sanitizer's runtime calls dlsym before it is ready itself. Until a name is
 * known to be ours, nothing here may be instrumented or call into libc.
 */

struct detour {
	void *answer;
	void *(*next)(void *handle, const char *name); /* NULL if answered. */
};

struct detour dlsym_route(void *handle, const char *name, const void *caller);

static void *(*next_dlsym)(void *handle, const char *name);

UNSANITIZED static void *
find_next_dlsym(void)
{
	static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5",
					       "GLIBC_2.17"};
	void *(*real)(void *, const char *) = NULL;
	for (int i = 0; i < 3 && !real; i++)
		real = (void *(*)(void *, const char *))dlvsym(
			RTLD_NEXT, "dlsym", versions[i]);
	/* That may have skipped another preload's wrapper. */
	void *next = real ? real(RTLD_NEXT, "dlsym") : NULL;
	return next ? next : (void *)real;
}

#define NVML_HOOK(symbol, function) void function(void);
#include "intercept/nvml.def"
#undef NVML_HOOK

static const struct hook nvml_table[] = {
#define NVML_HOOK(name, ours) {.symbol = #name, .function = (ours)},
#include "intercept/nvml.def" /* NOLINT(readability-duplicate-include) */
#undef NVML_HOOK
};

UNSANITIZED static const struct hook *
search(const struct hook *table, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++) {
		const char *a = table[i].symbol;
		const char *b = name;
		while (*a && *a == *b) {
			a++;
			b++;
		}
		if (*a == *b)
			return &table[i];
	}
	return NULL;
}

/* RTLD_DEFAULT also searches what an RTLD_LOCAL caller depends on. */
static void *
find_for_plugin(const char *name, const void *caller)
{
	Dl_info info;
	void *own = dladdr(caller, &info)
			    ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
			    : NULL;
	if (!own)
		return NULL;
	void *found = next_dlsym(own, name);
	dlclose(own);
	return found;
}

static bool
share_library(const void *a, const void *b)
{
	return !elf_is_loaded_before(a, b) && !elf_is_loaded_before(b, a);
}

/* A library after us that defines the name is forwarding, and finds its own. */
static bool
would_find_next(void *real, const char *name, const void *caller)
{
	if (elf_is_loaded_before(caller, &next_dlsym))
		return elf_symbol_after(caller, name) == real &&
		       next_dlsym(RTLD_NEXT, name) == real;
	return !share_library(caller, real) &&
	       find_for_plugin(name, caller) == real;
}

static bool
would_find(void *real, void *handle, const char *name, const void *caller)
{
	if (handle == RTLD_NEXT)
		return would_find_next(real, name, caller);
	void *found = next_dlsym(handle, name);
	if (!found && handle == RTLD_DEFAULT)
		found = find_for_plugin(name, caller);
	if (found && found != real)
		interposer_note_answer(found, (void *)next_dlsym);
	return found == real;
}

/*
 * The library's own function, if that is what the lookup would give. Then this
 * leaves no dlerror(), just as the lookup itself would.
 */
__attribute__((noinline)) static void *
find_real(void *handle, const char *name, const void *caller)
{
	bool is_driver = *name == 'c';
	void *real = elf_symbol(is_driver ? DRIVER_SONAME : NVML_SONAME, name);
	if (!real || config_is_disabled())
		return NULL;
	if (is_driver)
		driver_pin();
	return would_find(real, handle, name, caller) ? real : NULL;
}

/* The hook whose name a symbol such as cuMemAlloc_v3 gives a later ABI. */
static const struct hook *
find_older_abi(const char *symbol)
{
	const char *suffix = strstr(symbol, "_v");
	for (size_t i = 0; suffix && i < hook_count; i++)
		if (strlen(hook_table[i].name) == (size_t)(suffix - symbol) &&
		    !strncmp(hook_table[i].name, symbol,
			     (size_t)(suffix - symbol)))
			return &hook_table[i];
	return NULL;
}

/* What to give in place of the driver's function, or NULL. */
static void *
find_replacement(void *handle, const char *name, const void *caller)
{
	const struct hook *hook = search(hook_table, hook_count, name);
	if (hook)
		return find_real(handle, name, caller) ? (void *)hook->function
						       : NULL;
	if (unknown_capture_is_named(name)) {
		void *real = find_real(handle, name, caller);
		return real ? stubs_wrap(unknown_capture_wrap(
				      real, strstr(name, "_ptsz")))
			    : NULL;
	}
	hook = find_older_abi(name);
	if (hook && elf_symbol(DRIVER_SONAME, name))
		hook_note_unknown_abi(hook->name, hook->is_route);
	void *real =
		gate_needs_stub(name) ? find_real(handle, name, caller) : NULL;
	return real ? stubs_wrap(real) : NULL;
}

/*
 * A preload after us may forward a call by RTLD_NEXT. It gets no hook, but it
 * must get a stub, since the job can find that preload's function by dlsym.
 */
static void *
find_stub_for_forwarder(const char *name, const void *caller)
{
	void *real = elf_symbol(DRIVER_SONAME, name);
	void *own = elf_startup_symbol_after(&next_dlsym, name);
	return real && own && share_library(own, caller) &&
			       elf_symbol_after(caller, name) == real
		       ? stubs_wrap(real)
		       : NULL;
}

__attribute__((noinline)) static void *
answer_for_driver(void *handle, const char *name, const void *caller)
{
	void *found = find_replacement(handle, name, caller);
	return !found && handle == RTLD_NEXT && gate_needs_stub(name)
		       ? find_stub_for_forwarder(name, caller)
		       : found;
}

UNSANITIZED static void *
answer(void *handle, const char *name, const void *caller)
{
	if (!name)
		return NULL;
	if (name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' &&
	    name[2] <= 'Z')
		return answer_for_driver(handle, name, caller);
	const struct hook *hook = search(
		nvml_table, sizeof(nvml_table) / sizeof(*nvml_table), name);
	return hook && find_real(handle, name, caller) ? (void *)hook->function
						       : NULL;
}

UNSANITIZED struct detour
dlsym_route(void *handle, const char *name, const void *caller)
{
	struct detour detour;
	detour.next = __atomic_load_n(&next_dlsym, __ATOMIC_ACQUIRE);
	if (!detour.next) {
		detour.next =
			(void *(*)(void *, const char *))find_next_dlsym();
		__atomic_store_n(&next_dlsym, detour.next, __ATOMIC_RELEASE);
	}

	__atomic_store_n(&interposer_dlsym_was_reached, true, __ATOMIC_RELAXED);
	detour.answer = answer(handle, name, caller);
	if (detour.answer)
		detour.next = NULL;
	return detour;
}
