/* gate.h: which of the job's calls pass the gate, and how a hook does. */
#pragma once

#include "common/call_gate.h"
#include "driver/driver.h"

#define GATE_PASSIVE false
#define GATE_WAKING true

/* passive_calls.toml as constants, such as GATE_WAKES_cuMemFree_v2. */
enum {
#define SYMBOL(symbol, way, effect) GATE_WAKES_##symbol = GATE_##effect,
#include "intercept/driver_symbols.h"
#undef SYMBOL
};

/* False for a symbol that we do not know. */
bool gate_is_passive(const char *symbol);

static inline bool
gate_needs_stub(const char *symbol)
{
	return call_gate_is_on() && !gate_is_passive(symbol);
}

/*
 * Wakes the job if need be. After success the thread is inside. Else the call
 * must fail with that error.
 */
CUresult gate_enter(void);

static inline void
gate_leave_if(const bool *is_inside)
{
	if (*is_inside)
		call_gate_leave();
}

/* Until the function returns, its thread is inside, if the call is waking. */
#define GATE_PASS(wakes)                                                       \
	const bool is_gated = (wakes) && call_gate_is_on();                    \
	const CUresult gate_result = is_gated ? gate_enter() : CUDA_SUCCESS;   \
	if (gate_result != CUDA_SUCCESS)                                       \
		return gate_result;                                            \
	__attribute__((cleanup(gate_leave_if), unused)) const bool is_inside = \
		is_gated
