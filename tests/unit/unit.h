/* unit.h: cmocka, and a seeded generator for the random tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define assert_sound(check)                                                    \
	do {                                                                   \
		const char *fault = check;                                     \
		if (fault)                                                     \
			fail_msg("%s", fault);                                 \
	} while (0)

/* A number below `limit`. */
static inline uint64_t
random_below(uint64_t *seed, uint64_t limit)
{
	*seed = *seed * 6364136223846793005u + 1442695040888963407u;
	return (*seed >> 24) % limit;
}
