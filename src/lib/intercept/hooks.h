/* hooks.h: the driver hooks, and their table. */
#pragma once

#include <stddef.h>

#include "common/config.h"
#include "common/thread.h"
#include "driver/driver.h"

/* Each has the type that NVIDIA's header gives its ABI. */
#define HOOK(name, suffix, version, ...)                                       \
	__typeof__(*(PFN_##name##_v##version)0) hook_##name##suffix;
#include "intercept/hooks.def"
#undef HOOK

enum hook_path {
	HOOK_SERVE,
	HOOK_FORWARD,   /* Disabled, forked, or CUDA has not started. */
	HOOK_NO_DRIVER, /* There is nothing to forward to. */
};

/* Whether the hooks are serving, and the background thread has been started. */
extern atomic_bool hook_is_ready;

enum hook_path hook_start(void);

static inline enum hook_path
hook_enter(void)
{
	return hook_is_ready && process_state == PROCESS_ACTIVE ? HOOK_SERVE
								: hook_start();
}

struct hook {
	const char *name;
	const char *symbol;
	int version;
	bool is_per_thread;
	bool is_route; /* Else it is of retried.def. */
	void (*function)(void);
};

extern const struct hook hook_table[];
extern const size_t hook_count;

/*
 * Warns, as soon as there is a log, that a function could not be hooked. A
 * route sees contexts, captures and exports, so no live page may move without
 * one.
 */
void hook_note_unknown_abi(const char *name, bool is_route);

static inline void
hook_restore_caller(const void *const *outer)
{
	this_thread.caller = *outer;
}

/* Until the function returns, charges its caller, unless an outer hook has. */
#define NOTE_CALLER()                                                          \
	__attribute__((cleanup(hook_restore_caller), unused))                  \
	const void *const outer_caller = this_thread.caller;                   \
	this_thread.caller =                                                   \
		outer_caller ? outer_caller : __builtin_return_address(0)
