/*
 * fuzz.h: what the libFuzzer targets share. scripts/fuzz runs them.
 *
 * Each target asserts what must hold of any answer, and the sanitizers check
 * the rest.
 */
#pragma once

#undef NDEBUG
#include <assert.h>
#include <stddef.h>
#include <stdint.h>

/* Each target defines this. It always returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
