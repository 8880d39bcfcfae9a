/*
 * fuzz.h: `fuzz_NAME COUNT SEED` gives a parser that many mutations of good
 * inputs. Each fuzzer checks what must hold of any answer, and a sanitized
 * build checks the rest.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FUZZ_MAX_BYTES 8192

struct fuzz_input {
	size_t length;
	char bytes[FUZZ_MAX_BYTES];
};

/* Each fuzzer defines this: one trial. It returns whether the parser agreed. */
bool fuzz_once(void);

uint64_t fuzz_below(uint64_t limit);

/* Changes a copy of `good` a few times. `words` ends with NULL. */
const struct fuzz_input *fuzz_mutate(const void *good, size_t length,
				     const char *const *words);

/* A copy with no slack after it, so that a read past its end is caught. */
char *fuzz_copy(const struct fuzz_input *source);

_Noreturn void fuzz_fail(const char *condition);
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition))
