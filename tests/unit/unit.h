/* unit.h: cmocka, a seeded generator, and tidying up. */
#pragma once

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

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

static inline int
remove_entry(const char *path, const struct stat *status, int kind,
	     struct FTW *position)
{
	(void)status;
	(void)kind;
	(void)position;
	return remove(path);
}

static inline int
remove_folder(const char *path)
{
	return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
