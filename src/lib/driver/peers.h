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

/* These cover a context and its device's peers, and need capture_exclude(). */
CUresult peers_wait(CUcontext context, int device);
bool peers_poll_until_idle(CUcontext context, int device, uint64_t limit_us);
