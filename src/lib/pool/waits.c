/*
 * Another stream may run for ever, so a request's stream waits for as little as
 * it can: for one fence at a time, and first for the stream that has most.
 */
#include "pool/waits.h"

#include "pool/stream_cache.h"

uint64_t
waits_epoch_of(const struct pool_waits *waits, const struct stream_cache *cache)
{
	uint64_t epoch = 0;
	for (unsigned i = 0; waits && i < waits->count; i++)
		if (waits->each[i].cache_id == cache->id)
			epoch = waits->each[i].epoch;
	/* Caches share the last id, and a fence may have been moved since. */
	uint64_t fenced_epoch =
		cache->marks.count > 0 && cache->id != UINT32_MAX
			? cache->marks.epochs[cache->marks.count - 1]
			: 0;
	return min_u64(epoch, fenced_epoch);
}

/* What the host could gain by waiting for the request's own stream. */
static bool
may_have_enough_locked(const struct pool *pool, const struct stream_cache *own,
		       uint64_t wanted_bytes)
{
	if (!own || !stream_cache_has_memory(own))
		return false;
	uint64_t bytes = READY_PAGES(pool)->releasable_bytes +
			 own->lists[ARENA_DRIVER].large.free_bytes +
			 own->lists[ARENA_DRIVER].medium.free_bytes +
			 own->lists[ARENA_VMM].large.releasable_bytes;
	for (int i = 0; i < ARENA_COUNT * SLOT_CLASSES; i++)
		for (const struct range *slot =
			     own->lists[i / SLOT_CLASSES]
				     .slots[i % SLOT_CLASSES];
		     slot; slot = slot->next)
			bytes += slot->size_bytes;
	return bytes >= wanted_bytes;
}

/* The first fence after `epoch`, or 0. */
static uint64_t
next_fenced_epoch(const struct stream_cache *cache, uint64_t epoch)
{
	for (unsigned i = 0; i < cache->marks.count; i++)
		if (cache->marks.epochs[i] > epoch)
			return cache->marks.epochs[i];
	return 0;
}

static struct stream_cache *
fullest_locked(struct pool *pool, const struct stream_cache *own,
	       const struct pool_waits *waits)
{
	struct stream_cache *fullest = NULL;
	uint64_t most_bytes = 0;
	LIST_FOR_EACH (link, &pool->streams.all) {
		struct stream_cache *cache = cache_of(link);
		uint64_t bytes = cache->lists[ARENA_VMM].large.free_bytes;
		if (cache == own || bytes <= most_bytes)
			continue;
		uint64_t epoch = waits_epoch_of(waits, cache);
		if (!next_fenced_epoch(cache, epoch) &&
		    cache->unfenced_bytes > 0)
			stream_cache_fence_locked(pool, cache);
		if (next_fenced_epoch(cache, epoch)) {
			fullest = cache;
			most_bytes = bytes;
		}
	}
	return fullest;
}

bool
pool_add_wait(struct pool *pool, const struct stream_ref *stream,
	      uint64_t wanted_bytes, struct pool_waits *waits)
{
	pool_lock(pool);
	const struct stream_cache *own = stream_cache_find_locked(pool, stream);
	const struct stream_cache *cache =
		waits->count == POOL_WAIT_LIMIT ||
				may_have_enough_locked(pool, own, wanted_bytes)
			? NULL
			: fullest_locked(pool, own, waits);
	if (cache) {
		waits->each[waits->count].cache_id = cache->id;
		waits->each[waits->count].epoch =
			next_fenced_epoch(cache, waits_epoch_of(waits, cache));
		waits->count++;
	}
	pool_unlock(pool);
	return cache;
}
