/*
 * The requests that a shard serves. It places a block just where the pool
 * would, and leaves to the pool whatever would touch ready memory.
 */
#include "pool/block.h"
#include "pool/fit.h"
#include "pool/shard.h"
#include "pool/stream_cache.h"

#define LIKELY(condition) __builtin_expect(condition, true)

/* A look at the whole pool stops every shard, so several make it rarely. */
#define SHARED_REQUESTS_PER_NOTE 16384

/* A shard that stays shut is closed, until the pool's lock is let go. */
static bool
wait_for_shard(struct pool *pool, struct shard *shard)
{
	if (spin_wait(&shard->lock, 0))
		return true;
	lock_take(&pool->lock);
	bool is_taken = spin_try(&shard->lock);
	lock_drop(&pool->lock);
	return is_taken;
}

__attribute__((noinline)) static struct shard *
enter_from(struct pool *pool, const struct stream_ref *stream, unsigned index)
{
	struct shards *shards = &pool->shards;
	for (; index < shards->count; index++) {
		struct shard *shard = shards->all[index];
		if (shards->keys[index] != shard_key_of(stream))
			continue;
		if (!spin_try(&shard->lock) && !wait_for_shard(pool, shard))
			break;
		if (stream_cache_is_at(shard->cache, stream))
			return shard;
		spin_drop(&shard->lock);
	}
	return NULL;
}

/* Returns the stream's shard with its lock, or NULL. */
static inline struct shard *
enter(struct pool *pool, const struct stream_ref *stream)
{
	struct shards *shards = &pool->shards;
	unsigned count = shards->count;
	unsigned index = 0;
	while (index < count && shards->keys[index] != shard_key_of(stream))
		index++;
	if (index == count)
		return NULL;
	struct shard *shard = shards->all[index];
	if (LIKELY(spin_try(&shard->lock))) {
		if (LIKELY(stream_cache_is_at(shard->cache, stream)))
			return shard;
		spin_drop(&shard->lock);
	}
	return enter_from(pool, stream, index);
}

/* Leaves the shard, and has the pool measure what may be a peak of its index.
 */
__attribute__((noinline)) static void
leave_and_note(struct pool *pool, struct shard *shard)
{
	uint64_t margin_bytes = metrics_index_margin_bytes(pool, shard->cache,
							   shard->used_bytes);
	bool is_due =
		margin_bytes == 0 &&
		(shard->is_alone || shard->alloc_count + shard->free_count >
					    SHARED_REQUESTS_PER_NOTE);
	shard->unnoted_bytes = 0;
	shard->note_after_bytes =
		max_u64(margin_bytes, pool->metrics.note_after_bytes);
	spin_drop(&shard->lock);
	if (is_due) {
		pool_lock(pool);
		metrics_note_locked(pool);
		pool_unlock(pool);
	}
}

/* Several shards leave the state file to whoever next takes the pool's lock. */
static inline void
leave(struct pool *pool, struct shard *shard, uint64_t changed_bytes,
      bool is_alloc)
{
	if (shard->is_alone)
		counters_publish_more(
			&pool->counters, is_alloc,
			is_alloc ? shard->alloc_count : shard->free_count,
			shard->opened_room_bytes - shard->room_bytes);
	shard->unnoted_bytes += changed_bytes;
	if (shard->unnoted_bytes >= shard->note_after_bytes)
		leave_and_note(pool, shard);
	else
		spin_drop(&shard->lock);
}

static inline struct block *
take_slot(struct shard *shard, uint64_t size_bytes)
{
	struct block *slot = slab_take_pending(&shard->cache->lists[ARENA_VMM],
					       slab_class_of(size_bytes));
	if (slot && !slot->is_counted) {
		slot->range.below = shard->uncounted_slots;
		shard->uncounted_slots = &slot->range;
	}
	return slot;
}

__attribute__((noinline)) static struct block *
take_range(const struct pool *pool, struct shard *shard, uint64_t size_bytes)
{
	if (shard->takes_only_slots)
		return NULL;
	const struct bins *own = &shard->cache->lists[ARENA_VMM].large;
	size_bytes = round_up(size_bytes, HEAP_UNIT_BYTES);
	struct range *best = fit_find(own, READY_PAGES(pool), size_bytes);
	if (!best || best->bins != own ||
	    shard->records.spare_count < SHARD_STEP_RECORDS)
		return NULL;
	return block_of(fit_carve(&shard->records, best, size_bytes));
}

/* The other shards may not need all of their room. NULL if there is too little.
 */
__attribute__((noinline)) static struct shard *
enter_with_more_room(struct pool *pool, struct shard *shard,
		     const struct stream_ref *stream, uint64_t size_bytes)
{
	bool may_gain = !shard->is_alone && shard->opened_room_bytes > 0;
	spin_drop(&shard->lock);
	if (!may_gain)
		return NULL;
	shards_share_room(pool);
	shard = enter_from(pool, stream, 0);
	if (!shard || size_bytes <= shard->room_bytes)
		return shard;
	spin_drop(&shard->lock);
	return NULL;
}

uint64_t
pool_alloc_in_shard(struct pool *pool, const struct stream_ref *stream,
		    uint64_t size_bytes, uint8_t holder)
{
	struct shard *shard = enter(pool, stream);
	if (!shard)
		return 0;
	if (!LIKELY(size_bytes <= shard->room_bytes) &&
	    !(shard = enter_with_more_room(pool, shard, stream, size_bytes)))
		return 0;
	enum tier tier = block_tier(ARENA_VMM, size_bytes);
	struct block *block = NULL;
	if (LIKELY(holder == shard->origin.holder))
		block = tier == TIER_SMALL
				? take_slot(shard, size_bytes)
				: take_range(pool, shard, size_bytes);
	if (!block) {
		spin_drop(&shard->lock);
		return 0;
	}

	block_set_facts(block, size_bytes, ARENA_VMM, tier, true);
	block->is_reused = true;
	block->origin = shard->origin;
	block->cache_id = shard->cache->id;
	shard->last_serial += SHARD_LIMIT;
	shard->alloc_count++;
	shard->room_bytes -= size_bytes;
	shard->used_bytes += (int64_t)block->range.size_bytes;
	shard->sizes[counters_bucket_of(size_bytes)]++;
	uint64_t address = block->range.start;
	hash_insert(&shard->live, &block->range.link, address);
	SHARED_WRITE(block->range.epoch, shard->last_serial);
	leave(pool, shard, size_bytes, true);
	return address;
}

/* Adds a free to the cache's books, unless it needs the pool's fences. */
static inline bool
admit_free(const struct pool *pool, struct stream_cache *cache,
	   uint64_t unfenced_bytes)
{
	if (stream_cache_is_due(pool, cache, unfenced_bytes) ||
	    (cache->stream.thread_id &&
	     stream_cache_fence_own(pool, cache) != CUDA_SUCCESS))
		return false;
	cache->unfenced_bytes += unfenced_bytes;
	return true;
}

static inline bool
put_slot(const struct pool *pool, struct shard *shard, struct block *slot)
{
	if (!admit_free(pool, shard->cache, slot->range.size_bytes))
		return false;
	slot->is_counted = true;
	slab_put_pending(shard->cache, ARENA_VMM, slot);
	return true;
}

__attribute__((noinline)) static bool
put_range(const struct pool *pool, struct shard *shard, struct range *range)
{
	struct stream_cache *cache = shard->cache;
	uint64_t short_bytes = block_short_limit_bytes(range);
	if (range_is_in_view(range) ||
	    heap_is_in(range->above, READY_PAGES(pool), short_bytes) ||
	    heap_is_in(SHARED_READ(range->below), READY_PAGES(pool),
		       short_bytes) ||
	    !admit_free(pool, cache, stream_cache_unfences_bytes(cache, range)))
		return false;
	heap_free(&shard->records, range, &cache->lists[ARENA_VMM].large,
		  cache->epoch);
	return true;
}

static inline bool
put(struct pool *pool, struct shard *shard, struct block *block)
{
	uint64_t size_bytes = block->range.size_bytes;
	uint64_t requested_bytes = block->requested_bytes;
	if (block->is_pinned || block->is_exported ||
	    block->origin.holder != shard->origin.holder ||
	    !(block->tier == TIER_SMALL
		      ? put_slot(pool, shard, block)
		      : put_range(pool, shard, &block->range)))
		return false;
	shard->room_bytes += requested_bytes;
	shard->used_bytes -= (int64_t)size_bytes;
	shard->free_count++;
	leave(pool, shard, size_bytes, false);
	return true;
}

bool
pool_free_in_shard(struct pool *pool, const struct stream_ref *stream,
		   uint64_t address)
{
	struct shard *shard = enter(pool, stream);
	if (!shard)
		return false;
	struct hash_link *link = hash_take(&shard->live, address);
	if (LIKELY(link && put(pool, shard, block_of_link(link))))
		return true;
	if (link)
		hash_insert(&shard->live, link, address);
	spin_drop(&shard->lock);
	return false;
}
