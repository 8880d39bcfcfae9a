/*
 * libc.h: wrapping the C library's functions. Most of those that we wrap may be
 * called in a signal handler, or in a child of vfork().
 */
#pragma once

#include "base/elf.h"

#define EXPORT __attribute__((visibility("default")))

static inline void *
libc_find_next(void *_Atomic *next, const char *name)
{
	if (!*next)
		*next = elf_symbol_after((void *)next, name);
	return *next;
}

/* Another preload's function of that name, or libc's. */
#define NEXT(name) ((__typeof__(name) *)libc_find_next(&next_##name, #name))

/* A look-up locks, so it is made at load and not left to the call. */
#define WRAPS(name)                                                            \
	static void *_Atomic next_##name;                                      \
	__attribute__((constructor)) static void find_##name(void)             \
	{                                                                      \
		libc_find_next(&next_##name, #name);                           \
	}
