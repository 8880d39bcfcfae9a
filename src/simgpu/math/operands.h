/* operands.h: the launch that stands for an operation of a math library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Launches a stand-in kernel of that name in the current context. Operands that
 * are null or on the host are passed over. False if the driver refuses.
 */
bool operands_touch(const char *name, void *stream, const void *const *operands,
		    size_t count);
