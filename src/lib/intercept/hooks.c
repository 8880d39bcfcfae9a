#include "intercept/hooks.h"

#include "common/gate_bypass.h"
#include "intercept/each.h"
#include "intercept/gate.h"
#include "intercept/interposer.h"
#include "process/background.h"
#include "process/lifecycle.h"
#include "process/sigterm.h"
#include "routes/routes.h"

atomic_bool hook_is_ready;
static const char *_Atomic unknown_abi;

static void
warn_of_unknown_abi(void)
{
	const char *name = unknown_abi;
	if (name && process_state == PROCESS_ACTIVE)
		WARN_ONCE(
			"the job uses a form of %s that is newer than this vrampool; those calls are not seen or capped",
			name);
}

void
hook_note_unknown_abi(const char *name, bool is_route)
{
	if (is_route)
		gate_bypass_note(BYPASS_UNKNOWN_ABI, name);
	unknown_abi = name;
	warn_of_unknown_abi();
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
	warn_of_unknown_abi();
	interposer_check();
	background_start();
	hook_is_ready = true;
	return HOOK_SERVE;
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
/* A parameter, and its argument in each flavour. */
#define PARAMETER(type, name) type name
#define LEGACY(type, name) (name)
#define PER_THREAD(type, name) \
	_Generic(name, CUstream: (name) ? (name) : (type)(uintptr_t)CU_STREAM_PER_THREAD, default: (name))

#define ENTER(wakes, field, arguments) \
	enum hook_path path = hook_enter(); \
	if (path == HOOK_NO_DRIVER) \
		return CUDA_ERROR_SHARED_OBJECT_INIT_FAILED; \
	if (path == HOOK_FORWARD) \
		return driver.field arguments; \
	GATE_PASS(wakes)

#define CLASS_SERVE(head, wakes, field, arguments) head { \
	SIGTERM_DEFER(); \
	ENTER(wakes, field, arguments); \
	return route_##field arguments; \
}
#define CLASS_ALLOCATE(head, wakes, field, arguments) head { \
	NOTE_CALLER(); \
	ENTER(wakes, field, arguments); \
	return route_##field arguments; \
}
#define CLASS_CUSTOM(head, wakes, field, arguments)

#define HOOK(name, suffix, version, flavour, class, field, ...) \
	CLASS_##class(CUresult hook_##name##suffix(EACH(PARAMETER, __VA_ARGS__)), GATE_WAKES_##name##suffix, field, (EACH(flavour, __VA_ARGS__)))
#include "intercept/hooks.def"
/* clang-format on */
