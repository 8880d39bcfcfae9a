/*
 * The C half of dlsym. It swaps in a hook only where the lookup would give the
 * driver's or NVML's own function; every other lookup goes on untouched.
 */
#include <dlfcn.h>

#include "base/elf.h"
#include "driver/nvml.h"
#include "intercept/hooks.h"

/*
 * A sanitizer's runtime calls dlsym before it is ready itself. Until a name is
 * known to be ours, nothing here may be instrumented or call into libc.
 */
#if defined(__clang__)
#define UNSANITIZED                                                            \
	__attribute__((disable_sanitizer_instrumentation,                      \
		       no_sanitize("address", "thread", "undefined")))
#else
#define UNSANITIZED                                                            \
	__attribute__((no_sanitize("address", "thread", "undefined")))
#endif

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

UNSANITIZED static const struct hook *
find_hook(const char *name)
{
	if (name && name[0] == 'c' && name[1] == 'u')
		return search(hook_table, hook_count, name);
	if (name && name[0] == 'n' && name[1] == 'v')
		return search(nvml_table,
			      sizeof(nvml_table) / sizeof(*nvml_table), name);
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
would_find(void *real, void *handle, const char *name, const void *caller)
{
	/* A library that comes after us would only be sent back to us. */
	if (handle == RTLD_NEXT &&
	    (!elf_is_loaded_before(caller, &next_dlsym) ||
	     elf_symbol_after(caller, name) != real))
		return false;
	void *found = next_dlsym(handle, name);
	if (!found && handle == RTLD_DEFAULT)
		found = find_for_plugin(name, caller);
	return found == real;
}

/* On success this leaves no dlerror(), just as the lookup itself would. */
__attribute__((noinline)) static bool
should_swap(void *handle, const char *name, const void *caller)
{
	bool is_driver = *name == 'c';
	void *real = elf_symbol(is_driver ? DRIVER_SONAME : NVML_SONAME, name);
	if (!real || config_is_disabled())
		return false;
	if (is_driver)
		driver_pin();
	return would_find(real, handle, name, caller);
}

UNSANITIZED struct detour
dlsym_route(void *handle, const char *name, const void *caller)
{
	struct detour detour;
	detour.answer = NULL;
	detour.next = __atomic_load_n(&next_dlsym, __ATOMIC_ACQUIRE);
	if (!detour.next) {
		detour.next =
			(void *(*)(void *, const char *))find_next_dlsym();
		__atomic_store_n(&next_dlsym, detour.next, __ATOMIC_RELEASE);
	}

	const struct hook *hook = find_hook(name);
	if (hook && should_swap(handle, name, caller)) {
		detour.answer = (void *)hook->function;
		detour.next = NULL;
	}
	return detour;
}
