/* table.h: the rows of hooks.def. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct hook {
	const char *name;
	const char *symbol;
	int version;
	bool is_per_thread;
	void (*function)(void);
};

extern const struct hook hook_table[];
extern const size_t hook_count;
