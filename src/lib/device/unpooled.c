#include "device/unpooled.h"

#include "base/list.h"
#include "device/mempools.h"
#include "device/pending_frees.h"

static struct unpooled_block *
record_of(struct hash_link *link)
{
	return CONTAINER_OF(link, struct unpooled_block, link);
}

/* One of the new records is the caller's claim. */
static bool
add_records(struct device *device)
{
	struct object_pool *records = &device->unpooled_records;
	pool_lock_unpooled(device->pool);
	if (records->record_bytes == 0)
		object_pool_init(records, sizeof(struct unpooled_block));
	size_t before = records->spare_count;
	bool has_grown = object_pool_add_batch(records);
	if (has_grown)
		device->unclaimed_record_count +=
			records->spare_count - before - 1;
	pool_unlock_unpooled(device->pool);
	return has_grown;
}

bool
unpooled_claim(struct device *device)
{
	size_t count = device->unclaimed_record_count;
	while (count > 0)
		if (atomic_compare_exchange_weak(
			    &device->unclaimed_record_count, &count, count - 1))
			return true;
	return add_records(device);
}

void
unpooled_drop_claim(struct device *device)
{
	device->unclaimed_record_count++;
}

/* An array's handle may equal a block's address. */
static struct unpooled_block *
find_locked(struct hash *table, enum unpooled_kind kind, uint64_t key)
{
	struct hash_link *link = hash_find(table, key);
	while (link && record_of(link)->kind != kind)
		link = hash_find_next(link);
	return link ? record_of(link) : NULL;
}

/* This uses a claim up. */
static void
store_locked(struct hash *table, const struct unpooled_block *block,
	     uint64_t key)
{
	struct unpooled_block *record =
		object_pool_take(&block->device->unpooled_records);
	*record = *block;
	hash_insert(table, &record->link, key);
}

/* Counts a record that is in no table as freed, and turns it into a claim. */
static struct unpooled_block
remove_locked(struct unpooled_block *record)
{
	struct unpooled_block block = *record;
	pool_remove_unpooled_locked(block.device->pool, block.allocation.origin,
				    block.allocation.size_bytes);
	object_pool_give(&block.device->unpooled_records, record);
	return block;
}

/* What follows remove_locked(), once the driver has the block back. */
static void
end_charge(const struct unpooled_block *block, const struct stream_ref *stream)
{
	struct device *device = block->device;
	unpooled_drop_claim(device);
	device_note_free(device, &block->allocation, stream);
	if (block->mempool)
		mempool_note_free(block->mempool, block->allocation.size_bytes,
				  stream);
	else if (block->allocation.origin.route == ROUTE_MANAGED)
		budget_remove_managed(&device->budget, block->charged_bytes);
	else if (stream)
		pending_frees_add(device, stream, block->charged_bytes);
	else
		budget_release(&device->budget, block->charged_bytes);
}

static void
retire(struct unpooled_block *record, const struct stream_ref *stream)
{
	struct pool *pool = record->device->pool;
	if (record->allocation.origin.cache != CACHE_NONE)
		pool_remove_segment(pool, record->link.key);
	pool_lock_unpooled(pool);
	struct unpooled_block block = remove_locked(record);
	pool_unlock_unpooled(pool);
	end_charge(&block, stream);
}

void
unpooled_add(const struct unpooled_block *block, uint64_t key,
	     const struct stream_ref *stream)
{
	struct pool *pool = block->device->pool;
	struct hash *table = pool_lock_unpooled(pool);
	struct unpooled_block *stale = find_locked(table, block->kind, key);
	if (stale) {
		hash_remove(table, &stale->link);
		pool_unlock_unpooled(pool);
		retire(stale, NULL);
		pool_lock_unpooled(pool);
	}
	struct unpooled_block added = *block;
	struct allocation *allocation = &added.allocation;
	allocation->serial = pool_add_unpooled_may_unlock(
		pool, allocation->origin, allocation->size_bytes);
	allocation->is_counted = true;
	store_locked(table, &added, key);
	pool_unlock_unpooled(pool);
	device_note_alloc(added.device, allocation, stream);
}

struct unpooled_block *
unpooled_take(enum unpooled_kind kind, uint64_t key)
{
	DEVICE_FOR_EACH (device) {
		struct hash *table = pool_lock_unpooled(device->pool);
		struct unpooled_block *record = find_locked(table, kind, key);
		if (record)
			hash_remove(table, &record->link);
		pool_unlock_unpooled(device->pool);
		if (record)
			return record;
	}
	return NULL;
}

void
unpooled_finish_free(struct unpooled_block *record, CUresult result,
		     const struct stream_ref *stream)
{
	if (!record)
		return;
	if (result == CUDA_SUCCESS) {
		retire(record, stream);
		return;
	}
	struct pool *pool = record->device->pool;
	hash_insert(pool_lock_unpooled(pool), &record->link, record->link.key);
	pool_unlock_unpooled(pool);
}

void
unpooled_forget(enum unpooled_kind kind, uint64_t key)
{
	unpooled_finish_free(unpooled_take(kind, key), CUDA_SUCCESS, NULL);
}

CUresult
unpooled_free_ordered(struct device *device, uint64_t address,
		      const struct stream_ref *stream)
{
	struct pool *pool = device->pool;
	struct hash *table = pool_lock_unpooled(pool);
	struct unpooled_block *record =
		find_locked(table, UNPOOLED_BLOCK, address);
	if (!record || record->allocation.origin.route != ROUTE_ORDERED) {
		pool_unlock_unpooled(pool);
		return POOL_NOT_MINE;
	}
	hash_remove(table, &record->link);
	struct unpooled_block block = remove_locked(record);
	pool_unlock_unpooled(pool);

	CUresult result = driver.mem_free_async(address, stream->handle);
	if (result == CUDA_SUCCESS) {
		end_charge(&block, stream);
		return result;
	}
	pool_lock_unpooled(pool);
	pool_restore_unpooled_locked(pool, block.allocation.origin,
				     block.allocation.size_bytes);
	store_locked(table, &block, address);
	pool_unlock_unpooled(pool);
	return result;
}

struct sweep {
	CUcontext context;
	struct hash *table;
	struct hash_link *dead;
};

static void
sweep_locked(struct hash_link *link, void *argument)
{
	struct sweep *sweep = argument;
	if (record_of(link)->context != sweep->context)
		return;
	hash_remove(sweep->table, link);
	link->next = sweep->dead;
	sweep->dead = link;
}

void
unpooled_forget_context(CUcontext context)
{
	pending_frees_forget_context(context);
	struct sweep sweep = {.context = context};
	DEVICE_FOR_EACH (device) {
		sweep.table = pool_lock_unpooled(device->pool);
		hash_for_each(sweep.table, sweep_locked, &sweep);
		pool_unlock_unpooled(device->pool);
	}
	for (struct hash_link *link = sweep.dead, *next; link; link = next) {
		next = link->next;
		retire(record_of(link), NULL);
	}
}
