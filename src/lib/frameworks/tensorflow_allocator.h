/*
 * tensorflow_allocator.h: puts functions of ours in front of those of
 * TensorFlow's GPU arenas, which are C++ objects.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The first two return NULL where there is no memory. */
struct tensorflow_functions {
	void *(*allocate)(void *self, size_t alignment, size_t size_bytes);
	void *(*allocate_with)(void *self, size_t alignment, size_t size_bytes,
			       const void *attributes);
	void (*deallocate)(void *self, void *address);
	size_t (*allocated_bytes)(void *self, const void *address);
};

/* Set before the first wrapper can be called. */
extern struct tensorflow_functions tensorflow_real;

bool tensorflow_is_loaded(void);

/*
 * Has every arena call `wrappers` for the first three. Call it once, before an
 * arena is made. Returns NULL, or why this TensorFlow is left as it is.
 */
const char *
tensorflow_wrap_allocators(const struct tensorflow_functions *wrappers);
