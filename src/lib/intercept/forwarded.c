/* Where an export of forwarded_entry.S leads: to what the job would have had.
 */
#include <errno.h>

#include "base/elf.h"
#include "intercept/gate.h"
#include "intercept/stubs.h"

/* Sets `target` too, if the answer is good for every later call. */
void *forwarded_find(const char *symbol, void *_Atomic *target);

/* Another preload, a framework's stub, or the driver. None is ever unloaded. */
static void *
find_at_startup(const char *symbol)
{
	return elf_startup_symbol_after((void *)find_at_startup, symbol);
}

static void *
find(const char *symbol, void *_Atomic *target)
{
	void *function = find_at_startup(symbol);
	if (!function && driver_load())
		function = elf_symbol(DRIVER_SONAME, symbol);
	if (function) {
		if (gate_needs_stub(symbol))
			function = stubs_wrap(function);
		*target = function;
		return function;
	}

	/* A plugin may have its own, for want of the driver's. */
	function = elf_symbol_after((void *)find, symbol);
	return function ? function : driver_stand_in();
}

void *
forwarded_find(const char *symbol, void *_Atomic *target)
{
	int saved_errno = errno;
	void *function = find(symbol, target);
	errno = saved_errno;
	return function;
}
