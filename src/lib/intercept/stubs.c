#include "intercept/stubs.h"

#include "common/call_gate.h"
#include "common/gate_bypass.h"

/* stub_entry.S defines these. Each target is set once. */
extern char stub_entries[STUB_COUNT][STUB_BYTES];
extern void *_Atomic stub_targets[STUB_COUNT];

void *
stubs_wrap(void *function)
{
	if (!call_gate_is_on())
		return function;
	for (int i = 0; i < STUB_COUNT; i++) {
		void *found = stub_targets[i];
		if (found == function ||
		    (!found && (atomic_compare_exchange_strong(
					&stub_targets[i], &found, function) ||
				found == function)))
			return stub_entries[i];
	}
	gate_bypass_note(BYPASS_NO_STUB, NULL);
	return function;
}
