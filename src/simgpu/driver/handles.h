/*
 * handles.h: the opaque values that name objects to the job. A handle is never
 * a pointer and does not come back, so a stale one is recognised.
 */
#pragma once

#include <stdint.h>

enum handle_kind {
	HANDLE_CONTEXT = 1,
	HANDLE_STREAM,
	HANDLE_EVENT,
	HANDLE_PHYSICAL,
	HANDLE_POOL,
	HANDLE_ARRAY,
	HANDLE_MIPMAP,
	HANDLE_MODULE,
	HANDLE_FUNCTION,
	HANDLE_LIBRARY,
	HANDLE_KERNEL,
	HANDLE_GRAPH,
	HANDLE_NODE,
	HANDLE_EXECUTABLE,
	HANDLE_GREEN,
	HANDLE_RESOURCES,
};

/* Opening and closing need the driver lock. */
void *handle_open(enum handle_kind kind, void *object, void *owner);
void handle_close(const void *handle);

/*
 * These need no lock, and give NULL for a stale or foreign handle. Without the
 * lock, the object may be freed at any moment.
 */
void *handle_object(enum handle_kind kind, const void *handle);
void *handle_owner(enum handle_kind kind, const void *handle);
