/* hooks.h: what the driver hooks share. */
#pragma once

#include "stats/holders.h"
#include "process/lifecycle.h"
#include "driver/driver.h"

enum hook_path {
	HOOK_SERVE,
	HOOK_FORWARD,   /* Disabled, forked, or CUDA has not started. */
	HOOK_NO_DRIVER, /* There is nothing to forward to. */
};

enum hook_path hook_start(void);

/* Warns, as soon as there is a log, that a function could not be hooked. */
void hook_note_unknown_abi(const char *name);

/* Whether the hooks are serving, and the background thread has been started. */
extern atomic_bool hook_is_ready;

static inline enum hook_path
hook_enter(void)
{
	return hook_is_ready && process_state == PROCESS_ACTIVE ? HOOK_SERVE
								: hook_start();
}

/* Lets a runtime export see that its call came back through the driver. */
extern _Thread_local bool hook_was_reached
	__attribute__((tls_model("initial-exec")));

static inline CUstream
hook_own_stream(CUstream stream)
{
	return stream ? stream : CU_STREAM_PER_THREAD;
}

static inline void
hook_restore_caller(const void *const *outer)
{
	holders_caller = *outer;
}

/* Until the function returns, charges its caller, unless an outer hook has. */
#define NOTE_CALLER()                                                          \
	__attribute__((cleanup(hook_restore_caller), unused))                  \
	const void *const outer_caller = holders_caller;                       \
	holders_caller =                                                       \
		outer_caller ? outer_caller : __builtin_return_address(0)

/* Defines a hook that is named only in hooks.def. */
#define DEFINE_HOOK(function, ...)                                             \
	CUresult function(__VA_ARGS__);                                        \
	CUresult function(__VA_ARGS__)

/* The body of a hook: ours, or the driver's own. */
#define DISPATCH(serve, forward)                                               \
	enum hook_path way = hook_enter();                                     \
	if (way == HOOK_NO_DRIVER)                                             \
		return CUDA_ERROR_SHARED_OBJECT_INIT_FAILED;                   \
	return way == HOOK_SERVE ? (serve) : (forward)
