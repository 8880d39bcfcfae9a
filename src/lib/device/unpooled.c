#include "device/unpooled.h"

#include <stdlib.h>

#include "base/list.h"
#include "device/mempools.h"
#include "device/pending_frees.h"

static struct mutex lock = MUTEX(LOCK_LEAF);
static struct hash blocks; /* Guarded by lock. */
static struct hash arrays; /* Guarded by lock. */

static struct hash *
table_of(enum unpooled_kind kind)
{
	return kind == UNPOOLED_ARRAY ? &arrays : &blocks;
}

struct unpooled_block *
unpooled_take(enum unpooled_kind kind, uint64_t key)
{
	mutex_lock(&lock);
	struct hash_link *link = hash_find(table_of(kind), key);
	if (link)
		hash_remove(table_of(kind), link);
	mutex_unlock(&lock);
	return link ? CONTAINER_OF(link, struct unpooled_block, link) : NULL;
}

static void
store(struct unpooled_block *record)
{
	mutex_lock(&lock);
	hash_insert(table_of(record->kind), &record->link, record->link.key);
	mutex_unlock(&lock);
}

static void
retire(struct unpooled_block *record, const struct stream_ref *stream)
{
	struct device *device = record->device;
	if (record->allocation.origin.cache != CACHE_NONE)
		pool_remove_segment(device->pool, record->link.key);
	device_note_free(device, &record->allocation, stream);
	if (record->mempool)
		mempool_note_free(record->mempool,
				  record->allocation.size_bytes, stream);
	else if (record->allocation.origin.route == ROUTE_MANAGED)
		budget_remove_managed(&device->budget, record->charged_bytes);
	else if (stream)
		pending_frees_add(device, stream, record->charged_bytes);
	else
		budget_release(&device->budget, record->charged_bytes);
	free(record);
}

void
unpooled_finish_free(struct unpooled_block *record, CUresult result,
		     const struct stream_ref *stream)
{
	if (record && result == CUDA_SUCCESS)
		retire(record, stream);
	else if (record)
		store(record);
}

void
unpooled_add(struct unpooled_block *record, uint64_t key,
	     const struct stream_ref *stream)
{
	/* If the key is in use again, its last owner went unseen. */
	struct unpooled_block *stale = unpooled_take(record->kind, key);
	if (stale)
		retire(stale, NULL);

	device_note_alloc(record->device, &record->allocation, stream);
	record->link.key = key;
	store(record);
}

struct sweep {
	CUcontext context;
	struct hash_link *dead;
};

static void
sweep_locked(struct hash_link *link, void *argument)
{
	struct sweep *sweep = argument;
	struct unpooled_block *record =
		CONTAINER_OF(link, struct unpooled_block, link);
	if (record->context != sweep->context)
		return;
	hash_remove(table_of(record->kind), link);
	link->next = sweep->dead;
	sweep->dead = link;
}

void
unpooled_forget_context(CUcontext context)
{
	pending_frees_forget_context(context);
	struct sweep sweep = {context, NULL};
	mutex_lock(&lock);
	hash_for_each(&blocks, sweep_locked, &sweep);
	hash_for_each(&arrays, sweep_locked, &sweep);
	mutex_unlock(&lock);

	for (struct hash_link *link = sweep.dead, *next; link; link = next) {
		next = link->next;
		retire(CONTAINER_OF(link, struct unpooled_block, link), NULL);
	}
}
