#include "ipc/imports.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "driver/capture.h"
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
};

/*
 * change_lock guards everything here, and is held while an exporter answers.
 * Queries should not wait for that, so the list and the counts of opens are
 * changed under read_lock too. Neither is held while we wait for the device.
 */
static struct mutex change_lock = MUTEX(LOCK_TABLE);
static struct mutex read_lock = MUTEX(LOCK_LEAF);
static struct list imports = {&imports, &imports};

static uint64_t ticks;
static atomic_size_t import_count;

/* Talking to an exporter has cancellation points; driver calls have none. */
static int
begin_change(void)
{
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	mutex_lock(&change_lock);
	return cancel_state;
}

static void
end_change(int cancel_state)
{
	mutex_unlock(&change_lock);
	pthread_setcancelstate(cancel_state, NULL);
}

static struct import *
import_of(struct list *link)
{
	return CONTAINER_OF(link, struct import, link);
}

static void
set_open_count_locked(struct import *import, size_t count)
{
	mutex_lock(&read_lock);
	import->open_count = count;
	mutex_unlock(&read_lock);
}

static void
discard_locked(struct import *import, bool has_context)
{
	mutex_lock(&read_lock);
	list_remove(&import->link);
	import_count--;
	mutex_unlock(&read_lock);
	ipc_mapping_close(&import->mapping,
			  has_context ? import->context : NULL);
	free(import);
}

static struct import *
find_closed_locked(uint64_t closed_by)
{
	LIST_FOR_EACH (link, &imports)
		if (import_of(link)->open_count == 0 &&
		    import_of(link)->closed_at <= closed_by)
			return import_of(link);
	return NULL;
}

/*
 * Queued work may still use a closed block, so it is neither unmapped nor given
 * back before a wait. A capture forbids that; then a later close does it.
 */
static CUresult
finish_closes_may_unlock(void)
{
	if (!capture_exclude())
		return CUDA_SUCCESS;
	uint64_t now = ticks;
	CUresult result = CUDA_SUCCESS;
	for (struct import *closed;
	     result == CUDA_SUCCESS && (closed = find_closed_locked(now));) {
		CUcontext context = closed->context;
		int device = closed->device;
		mutex_unlock(&change_lock);
		result = peers_wait(context, device);
		mutex_lock(&change_lock);
		LIST_FOR_EACH (link, &imports) {
			struct import *import = import_of(link);
			if (result == CUDA_SUCCESS && import->open_count == 0 &&
			    import->context == context &&
			    import->closed_at <= now)
				discard_locked(import, true);
		}
	}
	capture_allow();
	return result;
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

static CUresult
add_locked(const struct token *token, const struct stream_ref *stream,
	   unsigned flags, struct import **out)
{
	struct import *import = calloc(1, sizeof(*import));
	if (!import)
		return CUDA_ERROR_OUT_OF_MEMORY;
	CUresult result =
		ipc_mapping_open(&import->mapping, token, stream, flags);
	if (result != CUDA_SUCCESS) {
		free(import);
		return result;
	}
	import->context = stream->context;
	import->device = stream->device;
	import->id = ++ticks;
	import->open_count = 1;
	mutex_lock(&read_lock);
	list_append(&imports, &import->link);
	import_count++;
	mutex_unlock(&read_lock);

	struct peer peer;
	for (size_t i = SIZE_MAX; peers_next(import->device, &i, &peer);) {
		result = grant(import, &peer);
		if (result != CUDA_SUCCESS) {
			discard_locked(import, true);
			return result;
		}
	}
	*out = import;
	return CUDA_SUCCESS;
}

static CUresult
open_locked(const struct token *token, const struct stream_ref *stream,
	    unsigned flags, struct import **out)
{
	LIST_FOR_EACH (link, &imports) {
		struct import *import = import_of(link);
		if (import->open_count > 0 &&
		    import->context == stream->context &&
		    !memcmp(&import->mapping.lease.token, token,
			    sizeof(*token))) {
			set_open_count_locked(import, import->open_count + 1);
			*out = import;
			return CUDA_SUCCESS;
		}
	}
	return add_locked(token, stream, flags, out);
}

CUresult
imports_open(CUdeviceptr *address, const struct token *token, unsigned flags)
{
	struct stream_ref stream;
	CUresult result = stream_ref_of_thread(&stream);
	if (result != CUDA_SUCCESS)
		return result;
	int cancel_state = begin_change();
	struct import *import;
	result = open_locked(token, &stream, flags, &import);
	if (result == CUDA_SUCCESS)
		*address = import->mapping.address;
	end_change(cancel_state);
	return result;
}

/* Needs either lock. Contexts may see a chunk at one address; ours wins. */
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
	set_open_count_locked(import, import->open_count - 1);
	if (import->open_count > 0)
		return CUDA_SUCCESS;
	import->closed_at = ++ticks;
	uint64_t id = import->id;
	result = finish_closes_may_unlock();

	/* After an error the block is still open, unless it went meanwhile. */
	LIST_FOR_EACH (link, &imports) {
		if (result != CUDA_SUCCESS && import_of(link)->id == id) {
			set_open_count_locked(import_of(link), 1);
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
	mutex_lock(&read_lock);
	struct import *import;
	CUresult result = find_locked(address, NULL, &import);
	if (result == CUDA_SUCCESS)
		*block = (struct imported_block){
			import->mapping.address,
			import->mapping.lease.token.size_bytes, import->id,
			import->context, !import->mapping.is_chunk};
	mutex_unlock(&read_lock);
	return result;
}

CUresult
imports_grant_access(const struct peer *peer)
{
	int cancel_state = begin_change();
	CUresult result = CUDA_SUCCESS;
	LIST_FOR_EACH (link, &imports)
		if (result == CUDA_SUCCESS)
			result = grant(import_of(link), peer);
	end_change(cancel_state);
	return result;
}

void
imports_forget_context(CUcontext context)
{
	int cancel_state = begin_change();
	LIST_FOR_EACH (link, &imports)
		if (import_of(link)->context == context)
			discard_locked(import_of(link), false);
	end_change(cancel_state);
}
