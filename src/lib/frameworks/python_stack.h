/* python_stack.h: which line of Python the calling thread is working for. */
#pragma once

#include "stats/places.h"

struct python_stack {
	/* The innermost frame of the user's, and a library's below it. */
	const struct place *user;
	const struct place *library;
	/* Stands for the innermost module and the point in its code, or is 0.
	 */
	uint64_t model_point;
	bool is_direct;   /* The user's frame is the innermost of all. */
	bool is_in_model; /* A module's forward pass is under way. */
	bool is_building; /* A constructor is under way. */
	/* backward() is making the gradient that it starts from. */
	bool starts_backward;
};

/* Any thread may call it, with or without the GIL. It takes a leaf lock. */
struct python_stack python_stack_read(void);
