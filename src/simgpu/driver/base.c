#include "base.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

void
list_add(struct list *list, struct link *link)
{
	link->next = list->first;
	link->back = &list->first;
	if (link->next)
		link->next->back = &link->next;
	list->first = link;
}

void
list_remove(struct link *link)
{
	if (!link->back)
		return;
	*link->back = link->next;
	if (link->next)
		link->next->back = link->back;
	*link = (struct link){0};
}

static void *
or_abort(void *allocated)
{
	if (!allocated) {
		say("the host is out of memory");
		abort();
	}
	return allocated;
}

void *
must_calloc(size_t count, size_t size)
{
	return or_abort(calloc(count ? count : 1, size));
}

void *
must_realloc(void *old, size_t count, size_t size)
{
	return or_abort(reallocarray(old, count ? count : 1, size));
}

uint64_t
unique_id(void)
{
	static _Atomic uint64_t last;
	return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

uint64_t
mix(uint64_t value)
{
	for (int round = 0; round < 2; round++) {
		value *= UINT64_C(0x9e3779b97f4a7c15);
		value ^= value >> 29;
	}
	return value;
}

void
say(const char *format, ...)
{
	char line[512];
	va_list arguments;
	va_start(arguments, format);
	/* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started */
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	fprintf(stderr, "simgpu: %s\n", line);
}
