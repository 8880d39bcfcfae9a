/*
 * stand_in.h: what the stand-in math libraries are made of. They do not
 * compute, so most calls have nothing to do, and come from a list. A call that
 * owes an answer is written out, or is refused: none leaves one unwritten.
 *
 * No vendor header is needed. Statuses are ints, and 0 is success.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define EXPORTED __attribute__((visibility("default")))

/* The forms of a list's rows. They ignore any further arguments. */
#define SUCCEEDS(name)                                                         \
	EXPORTED int name(void)                                                \
	{                                                                      \
		return 0;                                                      \
	}

#define REFUSES(name)                                                          \
	EXPORTED int name(void)                                                \
	{                                                                      \
		return STATUS_NOT_SUPPORTED;                                   \
	}

/* Its first argument receives a handle, behind which there is nothing. */
#define CREATES(name)                                                          \
	EXPORTED int name(const void **handle)                                 \
	{                                                                      \
		static const char nothing;                                     \
		*handle = &nothing;                                            \
		return 0;                                                      \
	}

/* It takes a handle, and answers 0: the default of every mode. */
#define ANSWERS_ZERO(name, type)                                               \
	EXPORTED int name(const void *handle, void *answer)                    \
	{                                                                      \
		(void)handle;                                                  \
		*(type *)answer = 0;                                           \
		return 0;                                                      \
	}

#define EXPLAINS(name)                                                         \
	EXPORTED const char *name(int status)                                  \
	{                                                                      \
		return status ? "not supported by the simulated GPU"           \
			      : "success";                                     \
	}

/* It gives the major, minor or patch part of the library's version. */
#define TELLS_VERSION(name, major, minor)                                      \
	EXPORTED int name(int part, int *value)                                \
	{                                                                      \
		*value = part == 0 ? (major) : part == 1 ? (minor) : 0;        \
		return 0;                                                      \
	}
