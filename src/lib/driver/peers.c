#include "driver/peers.h"

#include <stdlib.h>

#include "base/lock.h"
#include "base/units.h"
#include "driver/fence.h"

static struct mutex lock = MUTEX(LOCK_LEAF);
static struct peer *peers;  /* Guarded by lock. */
static atomic_size_t count; /* Written under lock. */

CUresult
peers_add(const struct peer *peer)
{
	mutex_lock(&lock);
	size_t i = 0;
	while (i < count && (peers[i].owner.context != peer->owner.context ||
			     peers[i].user.context != peer->user.context))
		i++;
	struct peer *larger = realloc(peers, (count + 1) * sizeof(*peers));
	if (larger) {
		peers = larger;
		peers[i] = *peer;
		count += i == count;
	}
	mutex_unlock(&lock);
	return larger ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

void
peers_forget_context(CUcontext context)
{
	mutex_lock(&lock);
	for (size_t i = count; i-- > 0;)
		if (peers[i].owner.context == context ||
		    peers[i].user.context == context)
			peers[i] = peers[--count];
	mutex_unlock(&lock);
}

/* Downwards, so that a removal between two calls cannot skip a peer. */
bool
peers_next(int device, size_t *cursor, struct peer *peer)
{
	if (count == 0)
		return false;
	bool is_found = false;
	mutex_lock(&lock);
	for (*cursor = min_u64(*cursor, count); *cursor > 0 && !is_found;) {
		*peer = peers[--*cursor];
		is_found = peer->owner.device == device;
	}
	mutex_unlock(&lock);
	return is_found;
}

bool
peers_exist(int device)
{
	return peers_next(device, &(size_t){SIZE_MAX}, &(struct peer){0});
}

CUresult
peers_wait(CUcontext context, int device)
{
	CUresult result = fence_finish(context, NULL);
	struct peer peer;
	for (size_t i = SIZE_MAX;
	     result == CUDA_SUCCESS && peers_next(device, &i, &peer);) {
		result = fence_finish(peer.user.context, NULL);
		if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED)
			result = CUDA_SUCCESS;
	}
	return result;
}

bool
peers_poll_until_idle(CUcontext context, int device, uint64_t limit_us)
{
	bool is_idle = fence_poll_context(context, limit_us);
	struct peer peer;
	for (size_t i = SIZE_MAX; is_idle && peers_next(device, &i, &peer);)
		is_idle = fence_poll_context(peer.user.context, limit_us);
	return is_idle;
}

/* Without a fence a poll can miss work, so a wait confirms what it has seen. */
bool
peers_finish_within(CUcontext context, int device, uint64_t limit_us)
{
	return peers_poll_until_idle(context, device, limit_us) &&
	       (fence_covers_contexts() ||
		peers_wait(context, device) == CUDA_SUCCESS);
}
