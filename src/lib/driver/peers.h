/*
 * peers.h: the contexts that have been given peer access to a device's memory.
 * A free must wait for their work too. Every function is thread-safe.
 */
#pragma once

#include "driver/context.h"

struct peer {
	struct stream_ref owner; /* Whose memory it is. */
	struct stream_ref user;
};

CUresult peers_add(const struct peer *peer);
void peers_forget_context(CUcontext context);

/* Gives each peer of a device, then false. Start the cursor at SIZE_MAX. */
bool peers_next(int device, size_t *cursor, struct peer *peer);
bool peers_exist(int device);

/* As fence_finish() and fence_poll_context(), for a context and its peers. */
CUresult peers_wait(CUcontext context, int device);
bool peers_poll_until_idle(CUcontext context, int device, uint64_t limit_us);

/* Whether all their queued work has certainly finished within `limit_us`. */
bool peers_finish_within(CUcontext context, int device, uint64_t limit_us);
