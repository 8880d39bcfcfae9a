#include "ipc/imports.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "driver/fence.h"
#include "ipc/mapping.h"

struct import {
	struct list link;
	struct ipc_mapping mapping;
	CUcontext context;
	int device;
	uint64_t id;
	/* At 0, it only waits until its context's work is known to be done. */
	size_t open_count;
	uint64_t closed_at; /* A value of `ticks`. */
	bool is_discarded;
	bool is_context_dead;
	size_t user_count; /* One until it is discarded, and one for a grant. */
};

/*
 * It guards everything here but the mappings, which are constant. It is held
 * neither while an exporter answers nor across a call of the driver.
 */
static struct mutex lock = MUTEX(LOCK_LEAF);
static struct list imports = {&imports, &imports};
static uint64_t ticks;
static atomic_size_t import_count;
static _Atomic uint64_t new_peer_count;

/* Talking to an exporter has cancellation points; driver calls have none. */
static int
begin_change(void)
{
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	mutex_lock(&lock);
	return cancel_state;
}

static void
end_change(int cancel_state)
{
	mutex_unlock(&lock);
	pthread_setcancelstate(cancel_state, NULL);
}

static struct import *
import_of(struct list *link)
{
	return CONTAINER_OF(link, struct import, link);
}

static void
leave_may_unlock(struct import *import)
{
	if (--import->user_count > 0)
		return;
	list_remove(&import->link);
	import_count--;
	mutex_unlock(&lock);
	ipc_mapping_close(&import->mapping,
			  import->is_context_dead ? NULL : import->context);
	free(import);
	mutex_lock(&lock);
}

static void
discard_may_unlock(struct import *import)
{
	import->is_discarded = true;
	import->open_count = 0;
	leave_may_unlock(import);
}

/* With a NULL context, of any that lives. */
static struct import *
find_closed_locked(CUcontext context, uint64_t closed_by)
{
	LIST_FOR_EACH (link, &imports) {
		struct import *import = import_of(link);
		if (import->open_count == 0 && !import->is_discarded &&
		    import->closed_at <= closed_by &&
		    (context ? import->context == context
			     : !import->is_context_dead))
			return import;
	}
	return NULL;
}

/*
 * Queued work may still use a closed block, so it is neither unmapped nor given
 * back before a wait. A capture forbids that; then a later close does it.
 */
static CUresult
finish_closes_may_unlock(void)
{
	uint64_t now = ticks;
	CUresult result = CUDA_SUCCESS;
	for (struct import *closed; result == CUDA_SUCCESS &&
				    (closed = find_closed_locked(NULL, now));) {
		CUcontext context = closed->context;
		int device = closed->device;
		mutex_unlock(&lock);
		result = peers_wait(context, device);
		mutex_lock(&lock);
		while (result == CUDA_SUCCESS &&
		       (closed = find_closed_locked(context, now)))
			discard_may_unlock(closed);
	}
	return result == FENCE_IN_CAPTURE ? CUDA_SUCCESS : result;
}

/* A device that cannot reach the block's card could not natively, either. */
static CUresult
grant(const struct import *import, const struct peer *peer)
{
	if (import->context != peer->owner.context)
		return CUDA_SUCCESS;
	CUresult result = CONTEXT_CALL(
		NULL, ipc_mapping_grant(&import->mapping, peer->user.device));
	return result == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED ? CUDA_SUCCESS
							    : result;
}

/* Returns with the lock held, and with no peer left out unless it fails. */
static CUresult
grant_all_and_lock(const struct import *import)
{
	for (;;) {
		uint64_t peer_count = new_peer_count;
		CUresult result = CUDA_SUCCESS;
		struct peer peer;
		for (size_t i = SIZE_MAX;
		     result == CUDA_SUCCESS &&
		     peers_next(import->device, &i, &peer);)
			result = grant(import, &peer);
		mutex_lock(&lock);
		if (result != CUDA_SUCCESS || peer_count == new_peer_count)
			return result;
		mutex_unlock(&lock);
	}
}

static bool
reopen_locked(CUdeviceptr *address, const struct token *token,
	      CUcontext context)
{
	LIST_FOR_EACH (link, &imports) {
		struct import *import = import_of(link);
		if (import->open_count > 0 && import->context == context &&
		    !memcmp(&import->mapping.lease.token, token,
			    sizeof(*token))) {
			import->open_count++;
			*address = import->mapping.address;
			return true;
		}
	}
	return false;
}

static CUresult
add_may_unlock(CUdeviceptr *address, const struct token *token,
	       const struct stream_ref *stream, unsigned flags)
{
	struct import *import = malloc(sizeof(*import));
	if (!import)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*import = (struct import){.context = stream->context,
				  .device = stream->device,
				  .open_count = 1,
				  .user_count = 1};
	mutex_unlock(&lock);
	CUresult result =
		ipc_mapping_open(&import->mapping, token, stream, flags);
	if (result != CUDA_SUCCESS) {
		free(import);
		mutex_lock(&lock);
		return result;
	}

	/* Another thread may have opened the block meanwhile. */
	result = grant_all_and_lock(import);
	bool is_needed = result == CUDA_SUCCESS &&
			 !reopen_locked(address, token, stream->context);
	import->id = ++ticks;
	list_append(&imports, &import->link);
	import_count++;
	if (is_needed)
		*address = import->mapping.address;
	else
		discard_may_unlock(import);
	return result;
}

CUresult
imports_open(CUdeviceptr *address, const struct token *token, unsigned flags)
{
	struct stream_ref stream;
	CUresult result = stream_ref_of_thread(&stream);
	if (result != CUDA_SUCCESS)
		return result;
	int cancel_state = begin_change();
	if (!reopen_locked(address, token, stream.context))
		result = add_may_unlock(address, token, &stream, flags);
	end_change(cancel_state);
	return result;
}

/* Contexts may see a chunk at one address; ours wins. */
static CUresult
find_locked(uint64_t address, CUcontext preferred, struct import **out)
{
	CUresult result = POOL_NOT_MINE;
	LIST_FOR_EACH (link, &imports) {
		struct import *import = import_of(link);
		const struct ipc_mapping *mapping = &import->mapping;
		if (import->open_count > 0 &&
		    address - mapping->address <
			    mapping->lease.token.size_bytes) {
			if (result != CUDA_SUCCESS ||
			    import->context == preferred)
				*out = import;
			result = CUDA_SUCCESS;
		} else if (result != CUDA_SUCCESS &&
			   address - mapping->start < mapping->size_bytes) {
			result = CUDA_ERROR_INVALID_VALUE;
		}
	}
	return result;
}

static CUresult
close_may_unlock(uint64_t address, CUcontext current)
{
	struct import *import;
	CUresult result = find_locked(address, current, &import);
	if (result != CUDA_SUCCESS)
		return result;
	if (address != import->mapping.address)
		return CUDA_ERROR_INVALID_VALUE;
	if (--import->open_count > 0)
		return CUDA_SUCCESS;
	import->closed_at = ++ticks;
	uint64_t id = import->id;
	result = finish_closes_may_unlock();

	/* After an error the block is still open, unless it went meanwhile. */
	LIST_FOR_EACH (link, &imports) {
		if (result != CUDA_SUCCESS && import_of(link)->id == id &&
		    !import_of(link)->is_discarded) {
			import_of(link)->open_count = 1;
			return result;
		}
	}
	return CUDA_SUCCESS;
}

CUresult
imports_close(uint64_t address)
{
	if (import_count == 0)
		return POOL_NOT_MINE;
	CUcontext current = NULL;
	driver.context_current(&current);
	int cancel_state = begin_change();
	CUresult result = close_may_unlock(address, current);
	end_change(cancel_state);
	return result;
}

CUresult
imports_find(uint64_t address, struct imported_block *block)
{
	if (import_count == 0)
		return POOL_NOT_MINE;
	mutex_lock(&lock);
	struct import *import;
	CUresult result = find_locked(address, NULL, &import);
	if (result == CUDA_SUCCESS)
		*block = (struct imported_block){
			import->mapping.address,
			import->mapping.lease.token.size_bytes, import->id,
			import->context, !import->mapping.is_chunk};
	mutex_unlock(&lock);
	return result;
}

/* The next import that is in service, with a user more, or NULL. */
static struct import *
enter_next_locked(struct list *link)
{
	for (link = link->next; link != &imports; link = link->next) {
		if (!import_of(link)->is_discarded) {
			import_of(link)->user_count++;
			return import_of(link);
		}
	}
	return NULL;
}

CUresult
imports_grant_access(const struct peer *peer)
{
	int cancel_state = begin_change();
	new_peer_count++;
	CUresult result = CUDA_SUCCESS;
	for (struct import *import = enter_next_locked(&imports), *next; import;
	     import = next) {
		mutex_unlock(&lock);
		result = grant(import, peer);
		mutex_lock(&lock);
		next = result == CUDA_SUCCESS ? enter_next_locked(&import->link)
					      : NULL;
		leave_may_unlock(import);
	}
	end_change(cancel_state);
	return result;
}

void
imports_forget_context(CUcontext context)
{
	int cancel_state = begin_change();
	LIST_FOR_EACH (link, &imports) {
		if (import_of(link)->context == context) {
			import_of(link)->is_context_dead = true;
			import_of(link)->open_count = 0;
		}
	}
	for (struct import *dead; (dead = find_closed_locked(context, ticks));)
		discard_may_unlock(dead);
	end_change(cancel_state);
}
