#include "intercept/table.h"

#define LEGACY false
#define PER_THREAD true

/* Only their addresses are taken here; hooks.h has their real types. */
#define HOOK(name, suffix, version, flavour, function) void function(void);
#include "intercept/hooks.def"
#undef HOOK

const struct hook hook_table[] = {
#define HOOK(name, suffix, version, flavour, function)                         \
	{#name, #name #suffix, version, flavour, function},
#include "intercept/hooks.def" /* NOLINT(readability-duplicate-include) */
#undef HOOK
};

const size_t hook_count = sizeof(hook_table) / sizeof(hook_table[0]);
