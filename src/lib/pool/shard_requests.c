/*
 * The requests that a shard serves. It places a block just where the pool
 * would, and leaves to the pool whatever would touch ready memory.
 */
#include "pool/block.h"
#include "pool/fit.h"
#include "pool/shard.h"
#include "pool/stream_cache.h"

/* A look at the whole pool stops every shard, so several make it rarely. */
#define SHARED_REQUESTS_PER_NOTE 16384

/* A shard that stays shut is closed, until the pool's lock is let go. */
__attribute__((noinline)) static bool
wait_for_shard(struct pool *pool, struct shard *shard)
{
	if (spin_wait(&shard->lock, 0))
		return true;
	lock_take(&pool->lock);
	bool is_taken = spin_try(&shard->lock);
	lock_drop(&pool->lock);
	return is_taken;
}

static inline struct shard *
enter(struct pool *pool, const struct stream_ref *stream)
{
	struct shards *shards = &pool->shards;
	uint64_t key = stream_cache_key_of(stream);
	for (unsigned map = shards->bound_map; map; map &= map - 1) {
		int index = __builtin_ctz(map);
		if (shards->keys[index] != key)
			continue;
		struct shard *shard = shards->all[index];
		if (!spin_try(&shard->lock) && !wait_for_shard(pool, shard))
			break;
		if (stream_cache_is_at(shard->cache, stream))
			return shard;
		spin_drop(&shard->lock);
	}
	return NULL;
}

static inline uint64_t
alloc_count_of(const struct shard *shard)
{
	return shard->last_serial - shard->opened_serial;
}

/* Whether the pool should measure its fragmentation now. */
__attribute__((noinline)) static bool
wants_note(const struct pool *pool, struct shard *shard)
{
	shard->unnoted_bytes = 0;
	return (shard->is_alone || alloc_count_of(shard) + shard->free_count >
					   SHARED_REQUESTS_PER_NOTE) &&
	       metrics_may_be_peak_index(pool, shard->cache, shard->used_bytes);
}

__attribute__((noinline)) static void
note(struct pool *pool)
{
	pool_lock(pool);
	metrics_note_locked(pool);
	pool_unlock(pool);
}

/* Several shards leave the state file to whoever next takes the pool's lock. */
static inline void
leave(struct pool *pool, struct shard *shard, uint64_t changed_bytes)
{
	if (shard->is_alone)
		counters_publish_more(&pool->counters, alloc_count_of(shard),
				      shard->free_count,
				      shard->opened_room_bytes -
					      shard->room_bytes);
	shard->unnoted_bytes += changed_bytes;
	bool is_due = shard->unnoted_bytes >= pool->metrics.note_after_bytes &&
		      wants_note(pool, shard);
	spin_drop(&shard->lock);
	if (is_due)
		note(pool);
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

static inline struct block *
take_range(const struct pool *pool, struct shard *shard, uint64_t size_bytes)
{
	const struct bins *own = &shard->cache->lists[ARENA_VMM].large;
	size_bytes = round_up(size_bytes, HEAP_UNIT_BYTES);
	struct range *best = fit_find(own, READY_PAGES(pool), size_bytes);
	return best && best->bins == own &&
			       shard->records.spare_count >= SHARD_STEP_RECORDS
		       ? block_of(fit_carve(&shard->records, best, size_bytes))
		       : NULL;
}

static inline bool
has_origin(const struct shard *shard, struct origin origin)
{
	return origin.holder == shard->origin.holder &&
	       origin.route == shard->origin.route;
}

bool
shard_alloc(struct pool *pool, const struct pool_request *request,
	    struct pool_block *out)
{
	struct shard *shard = enter(pool, &request->stream);
	if (!shard)
		return false;
	uint64_t size_bytes = request->size_bytes;
	enum tier tier = block_tier(ARENA_VMM, size_bytes);
	struct block *block = NULL;
	if (size_bytes <= shard->room_bytes &&
	    shard->last_serial < shard->serial_limit &&
	    has_origin(shard, request->origin))
		block = tier == TIER_SMALL
				? take_slot(shard, size_bytes)
				: take_range(pool, shard, size_bytes);
	if (!block) {
		spin_drop(&shard->lock);
		return false;
	}

	block_set_facts(block, request, tier);
	block->is_reused = true;
	block->cache_id = shard->cache->id;
	SHARED_WRITE(block->range.epoch, ++shard->last_serial);
	hash_insert(&shard->live, &block->range.link, block->range.start);
	shard->room_bytes -= size_bytes;
	shard->used_bytes += (int64_t)block->range.size_bytes;
	shard->sizes[counters_bucket_of(size_bytes)]++;
	block_describe(block, out);
	leave(pool, shard, size_bytes);
	return true;
}

static inline bool
has_short_ready_neighbour(const struct pool *pool, const struct range *range)
{
	uint64_t limit_bytes = block_short_limit_bytes(range);
	return heap_is_in(range->above, READY_PAGES(pool), limit_bytes) ||
	       heap_is_in(SHARED_READ(range->below), READY_PAGES(pool),
			  limit_bytes);
}

/* The last step sets the free's fence, if its stream needs one for each. */
static inline bool
prepare_free(const struct pool *pool, struct shard *shard,
	     const struct block *block)
{
	struct stream_cache *cache = shard->cache;
	if (block->is_pinned || block->is_exported || block->is_in_view ||
	    !has_origin(shard, block->origin) ||
	    (block->tier == TIER_LARGE &&
	     has_short_ready_neighbour(pool, &block->range)))
		return false;
	uint64_t added_bytes =
		block->tier == TIER_LARGE
			? stream_cache_unfences_bytes(cache, &block->range)
			: block->range.size_bytes;
	if (stream_cache_is_due(pool, cache, added_bytes) ||
	    (cache->stream.thread_id &&
	     stream_cache_fence_own(pool, cache) != CUDA_SUCCESS))
		return false;
	cache->unfenced_bytes += added_bytes;
	return true;
}

bool
shard_free(struct pool *pool, uint64_t address, const struct stream_ref *stream,
	   struct pool_block *out)
{
	struct shard *shard = enter(pool, stream);
	if (!shard)
		return false;
	struct hash_link *link = hash_take(&shard->live, address);
	struct block *block = link ? block_of_link(link) : NULL;
	if (!block || !prepare_free(pool, shard, block)) {
		if (block)
			hash_insert(&shard->live, link, address);
		spin_drop(&shard->lock);
		return false;
	}

	block_describe(block, out);
	uint64_t size_bytes = block->range.size_bytes;
	shard->room_bytes += block->requested_bytes;
	shard->used_bytes -= (int64_t)size_bytes;
	shard->free_count++;
	struct stream_cache *cache = shard->cache;
	if (block->tier == TIER_SMALL) {
		block->is_counted = true;
		slab_put_pending(cache, block);
	} else {
		heap_free(&shard->records, &block->range,
			  &cache->lists[ARENA_VMM].large, cache->epoch);
	}
	leave(pool, shard, size_bytes);
	return true;
}
