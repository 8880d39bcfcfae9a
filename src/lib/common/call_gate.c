#include "common/call_gate.h"

#include "common/config.h"

static atomic_bool is_closed;
static atomic_uint inside_count;
static _Atomic uint64_t activity;
static _Thread_local unsigned depth __attribute__((tls_model("initial-exec")));

bool
call_gate_is_on(void)
{
	return options_move_live_pages(&settings);
}

void
call_gate_enter_anyway(void)
{
	if (depth++ == 0)
		inside_count++;
}

bool
call_gate_try_enter(void)
{
	call_gate_enter_anyway();
	if (depth > 1 || !is_closed)
		return true;
	depth--;
	inside_count--;
	return false;
}

void
call_gate_leave(void)
{
	activity++;
	if (--depth == 0)
		inside_count--;
}

void
call_gate_close(void)
{
	is_closed = true;
}

void
call_gate_open(void)
{
	is_closed = false;
}

bool
call_gate_is_closed(void)
{
	return is_closed;
}

bool
call_gate_is_empty(void)
{
	return inside_count == (depth > 0);
}

uint64_t
call_gate_activity(void)
{
	return activity;
}
