#include "intercept/gate.h"

#include <string.h>

#include "common/background_lock.h"
#include "process/sigterm.h"
#include "sleep/wake.h"

#define NAME_IF_PASSIVE(name) name "\0"
#define NAME_IF_WAKING(name)

/* One string, so that the loader has no pointers to relocate. */
static const char passive_symbols[] =
#define SYMBOL(symbol, way, effect) NAME_IF_##effect(#symbol)
#include "intercept/driver_symbols.h"
#undef SYMBOL
	;

bool
gate_is_passive(const char *symbol)
{
	for (const char *at = passive_symbols; *at; at += strlen(at) + 1)
		if (strcmp(at, symbol) == 0)
			return true;
	return false;
}

__attribute__((cold, noinline)) static CUresult
wake(void)
{
	/*
	 * The driver or a profiler is calling from within a call of our own,
	 * which may be moving pages. A wake would wait for this very thread.
	 */
	if (background_is_mine()) {
		call_gate_enter_anyway();
		return CUDA_SUCCESS;
	}
	SIGTERM_DEFER();
	return wake_at_gate();
}

CUresult
gate_enter(void)
{
	return call_gate_try_enter() ? CUDA_SUCCESS : wake();
}
