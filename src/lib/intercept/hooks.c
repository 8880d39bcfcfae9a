#include "intercept/hooks.h"

#include "driver/capture.h"
#include "process/background.h"
#include "process/lifecycle.h"
#include "reclaim/retry.h"
#include "routes/routes.h"

enum hook_path {
	HOOK_SERVE,
	HOOK_FORWARD,   /* Disabled, forked, or CUDA has not started. */
	HOOK_NO_DRIVER, /* There is nothing to forward to. */
};

/* Whether the hooks are serving, and the background thread has been started. */
static atomic_bool is_ready;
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

static enum hook_path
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
	is_ready = true;
	return HOOK_SERVE;
}

static inline enum hook_path
hook_enter(void)
{
	return is_ready && process_state == PROCESS_ACTIVE ? HOOK_SERVE
							   : hook_start();
}

CUresult
hook_cuInit(unsigned flags)
{
	if (hook_enter() == HOOK_NO_DRIVER)
		return CUDA_ERROR_SHARED_OBJECT_INIT_FAILED;
	CUresult result = driver.init(flags);
	if (result == CUDA_SUCCESS)
		hook_enter();
	return result;
}

/* clang-format off */
/* EACH(F, types...) gives F(type, name) for each, with names of its own. */
#define EACH(F, ...) NINTH(__VA_ARGS__, EACH8, EACH7, EACH6, EACH5, EACH4, EACH3, EACH2, EACH1,)(F, __VA_ARGS__)
#define NINTH(t1, t2, t3, t4, t5, t6, t7, t8, chosen, ...) chosen
#define EACH1(F, type) F(type, a1)
#define EACH2(F, type, ...) F(type, a2), EACH1(F, __VA_ARGS__)
#define EACH3(F, type, ...) F(type, a3), EACH2(F, __VA_ARGS__)
#define EACH4(F, type, ...) F(type, a4), EACH3(F, __VA_ARGS__)
#define EACH5(F, type, ...) F(type, a5), EACH4(F, __VA_ARGS__)
#define EACH6(F, type, ...) F(type, a6), EACH5(F, __VA_ARGS__)
#define EACH7(F, type, ...) F(type, a7), EACH6(F, __VA_ARGS__)
#define EACH8(F, type, ...) F(type, a8), EACH7(F, __VA_ARGS__)

/* A parameter, and its argument in each flavour. */
#define PARAMETER(type, name) type name
#define LEGACY(type, name) (name)
#define PER_THREAD(type, name) \
	_Generic(name, CUstream: (name) ? (name) : (type)(uintptr_t)CU_STREAM_PER_THREAD, default: (name))

#define ENTER(field, arguments) \
	enum hook_path path = hook_enter(); \
	if (path == HOOK_NO_DRIVER) \
		return CUDA_ERROR_SHARED_OBJECT_INIT_FAILED; \
	if (path == HOOK_FORWARD) \
		return driver.field arguments

#define CLASS_SERVE(head, field, arguments) head { \
	ENTER(field, arguments); \
	return route_##field arguments; \
}
#define CLASS_ALLOCATE(head, field, arguments) head { \
	NOTE_CALLER(); \
	ENTER(field, arguments); \
	return route_##field arguments; \
}
#define RETURN_RETRIED(field, arguments) \
	struct retry retry = {0}; \
	CUresult result; \
	do \
		result = driver.field arguments; \
	while (retry_unsized_after(&retry, result)); \
	return result
#define CLASS_RETRY(head, field, arguments) head { \
	ENTER(field, arguments); \
	RETURN_RETRIED(field, arguments); \
}
#define CLASS_GRAPH(head, field, arguments) head { \
	ENTER(field, arguments); \
	capture_graph_count++; \
	RETURN_RETRIED(field, arguments); \
}
#define CLASS_CUSTOM(head, field, arguments)

#define HOOK(name, suffix, version, flavour, class, field, ...) \
	CLASS_##class(CUresult hook_##name##suffix(EACH(PARAMETER, __VA_ARGS__)), field, (EACH(flavour, __VA_ARGS__)))
#include "intercept/hooks.def"
/* clang-format on */
