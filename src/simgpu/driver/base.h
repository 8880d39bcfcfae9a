/*
 * base.h: sizes, lists, host allocation and messages.
 *
 * The simulator deliberately uses nothing from src/base, and has its own list,
 * tree and size parser. It judges the library in the tests, so a fault in code
 * that they shared could make both agree on a wrong answer.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define PAGE_BYTES (2 * MIB)
#define BLOCK_ALIGNMENT 512
/* Larger requests are refused before any rounding can overflow. */
#define LARGEST_BYTES (UINT64_C(1) << 47)

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER(pointer, type, member)                                       \
	((type *)((char *)(pointer)-offsetof(type, member)))

/* Returns from the caller unless a driver result is a success. */
#define TRY(call)                                                              \
	do {                                                                   \
		CUresult tried = (call);                                       \
		if (tried != CUDA_SUCCESS)                                     \
			return tried;                                          \
	} while (0)

static inline uint64_t
round_up(uint64_t value, uint64_t step)
{
	return (value + step - 1) / step * step;
}

static inline uint64_t
smaller(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t
larger(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* An intrusive list. All zeros is an empty list, or an unlinked link. */
struct link {
	struct link *next;
	struct link **back;
};

struct list {
	struct link *first;
};

/* The body may unlink or free the link that it is visiting, but no other. */
#define LIST_FOR_EACH(at, list)                                                \
	for (struct link * (at) = (list)->first, *after;                       \
	     (at) && (after = (at)->next, true); (at) = after)

void list_add(struct list *list, struct link *link);

/* Does nothing to a link that is in no list. */
void list_remove(struct link *link);

/* These abort when the host is out of memory. */
void *must_calloc(size_t count, size_t size);
void *must_realloc(void *old, size_t count, size_t size);

/* A number that this process has not had before, and never 0. */
uint64_t unique_id(void);

/* Scrambles a number; different numbers stay different. */
uint64_t mix(uint64_t value);

/* Writes one line to stderr. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
