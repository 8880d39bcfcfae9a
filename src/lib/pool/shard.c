/* Giving shards to streams, and closing and opening them. */
#include "pool/shard.h"

#include <stdlib.h>
#include <string.h>

#include "pool/block.h"
#include "pool/misses.h"
#include "pool/steady_fit.h"
#include "pool/stream_cache.h"

/* A stream gets a shard after this many requests. */
#define BUSY_REQUEST_COUNT 256

/* It loses it until its next request, if it is closed unused this often. */
#define IDLE_LIMIT 64

/* With fewer idle closings than this, a shard is in use. */
#define IN_USE_LIMIT 16

#define USUAL_RECORDS 64

#define FOR_EACH_SHARD(shard, pool, map)                                       \
	for (unsigned left = (map); left; left &= left - 1)                    \
		for (struct shard * (shard) =                                  \
			     (pool)->shards.all[__builtin_ctz(left)];          \
		     (shard); (shard) = NULL)

/* It visits only the slots that have changed state since the last count. */
static void
count_slots_locked(struct pool *pool, struct shard *shard)
{
	if (!shard->has_uncounted_changes)
		return;
	shard->has_uncounted_changes = false;
	for (struct range *slot = shard->uncounted_slots; slot;
	     slot = slot->below)
		count_in_chunk_locked(pool, block_of(slot), true);
	shard->uncounted_slots = NULL;
	struct free_lists *lists = &shard->cache->lists[ARENA_VMM];
	for (int i = 0; i < SLOT_CLASSES; i++) {
		for (struct range *slot = lists->slots[i];
		     slot && block_of(slot)->is_counted; slot = slot->next) {
			block_of(slot)->is_counted = false;
			count_in_chunk_locked(pool, block_of(slot), false);
		}
	}
}

static void
merge_locked(struct pool *pool, struct shard *shard)
{
	uint64_t alloc_count = shard->alloc_count;
	struct counters *counters = &pool->counters;
	int64_t bytes = (int64_t)(shard->opened_room_bytes - shard->room_bytes);
	counters_merge(counters, shard->origin, alloc_count, shard->free_count,
		       bytes);
	counters->hits += alloc_count;
	if (alloc_count > 0)
		counters->last_serial =
			max_u64(counters->last_serial, shard->last_serial);
	for (int i = 0; i < SIZE_BUCKETS; i++)
		counters->sizes[i] += shard->sizes[i];
	memset(shard->sizes, 0, sizeof(shard->sizes));

	pool->blocks.activity += alloc_count + shard->free_count;
	pool->blocks.ordered.used_bytes += (uint64_t)bytes;
	pool->arenas[ARENA_VMM].used_bytes += (uint64_t)shard->used_bytes;
	pool->metrics.unnoted_bytes += shard->unnoted_bytes;
	shard->alloc_count = shard->free_count = shard->unnoted_bytes = 0;
	shard->used_bytes = 0;

	misses_note_user_locked(pool, shard->thread, shard->cache->id);
	shard->has_uncounted_changes = true;
	stream_cache_count_locked(pool, shard->cache);
	object_pool_move(&shard->records, &pool->blocks.records,
			 sub_saturating(shard->records.spare_count,
					UINT64_C(4) * USUAL_RECORDS));
}

static void
drop_locks(struct pool *pool, unsigned map)
{
	FOR_EACH_SHARD (shard, pool, map)
		spin_drop(&shard->lock);
}

/* All are stopped before any is merged, since an open one reads the totals. */
static bool
close_locked(struct pool *pool, unsigned map, uint64_t limit_ms)
{
	FOR_EACH_SHARD (shard, pool, map) {
		if (spin_try(&shard->lock) || spin_wait(&shard->lock, limit_ms))
			continue;
		drop_locks(pool, map & ((1u << shard->index) - 1));
		return false;
	}
	pool->shards.closed_map |= map;
	FOR_EACH_SHARD (shard, pool, map) {
		shard->idle_count++;
		if (shard->alloc_count + shard->free_count > 0) {
			merge_locked(pool, shard);
			shard->idle_count = 0;
		}
	}
	return true;
}

bool
shards_close_locked(struct pool *pool, uint64_t limit_ms)
{
	unsigned map = pool->shards.bound_map & ~pool->shards.closed_map;
	if (!close_locked(pool, map, limit_ms))
		return false;
	FOR_EACH_SHARD (shard, pool, map) {
		count_slots_locked(pool, shard);
		if (shard->idle_count >= IDLE_LIMIT)
			shard_unbind_locked(pool, shard);
	}
	return true;
}

/* Counting slots would pull their records away from the other processors. */
void
shards_share_room(struct pool *pool)
{
	lock_take(&pool->lock);
	close_locked(pool, pool->shards.bound_map, UINT64_MAX);
	pool_unlock(pool);
}

static uint64_t
below_peak_bytes(const struct counter *counter)
{
	return sub_saturating(counter->peak_live_bytes, counter->live_bytes);
}

/* How far live bytes of that origin are from setting any peak. */
static uint64_t
room_bytes_locked(const struct pool *pool, struct origin origin)
{
	const struct counters *counters = &pool->counters;
	const struct block_table *blocks = &pool->blocks;
	const struct pool_sample *sample = &pool->metrics.peaks.at_peak_held;
	uint64_t held_bytes = pool->budget->held_bytes;
	if (held_bytes > sample->held_bytes ||
	    block_ordered_reserved_bytes(pool) >
		    blocks->ordered.peak_reserved_bytes)
		return 0;

	uint64_t most_bytes = counters->recent_peak_bytes;
	if (held_bytes == sample->held_bytes)
		most_bytes = min_u64(most_bytes, sample->live_bytes);
	uint64_t most_ordered_bytes = min_u64(blocks->ordered.peak_used_bytes,
					      blocks->untrimmed_bytes);
	return min_u64(
		min_u64(sub_saturating(most_bytes, counters->total.live_bytes),
			sub_saturating(most_ordered_bytes,
				       blocks->ordered.used_bytes)),
		min_u64(below_peak_bytes(&counters->holders[origin.holder]),
			below_peak_bytes(&counters->routes[origin.route])));
}

/* They share the room below the peaks, so that together they cannot pass it. */
void
shards_open_locked(struct pool *pool)
{
	struct shards *shards = &pool->shards;
	unsigned used_count = 0;
	FOR_EACH_SHARD (shard, pool, shards->closed_map)
		used_count += shard->cache && shard->idle_count < IN_USE_LIMIT;

	FOR_EACH_SHARD (shard, pool, shards->closed_map) {
		bool is_used = shard->cache && shard->idle_count < IN_USE_LIMIT;
		shard->is_alone = is_used && used_count == 1;
		shard->takes_only_slots =
			steady_fit_applies_locked(pool, shard->cache);
		shard->room_bytes = shard->opened_room_bytes =
			is_used ? room_bytes_locked(pool, shard->origin) /
					  max_u64(used_count, 1)
				: 0;
		shard->note_after_bytes = pool->metrics.note_after_bytes;
		shard->last_serial =
			round_down(pool->counters.last_serial, SHARD_LIMIT) +
			shard->index;
	}
	drop_locks(pool, shards->closed_map);
	shards->closed_map = 0;
}

static struct shard *
unbound_shard_locked(struct pool *pool)
{
	struct shards *shards = &pool->shards;
	unsigned index = (unsigned)__builtin_ctz(~shards->bound_map);
	if (index < shards->count)
		return shards->all[index];
	struct shard *shard =
		index < SHARD_LIMIT
			? aligned_alloc(_Alignof(struct shard), sizeof(*shard))
			: NULL;
	if (shard) {
		*shard = (struct shard){.index = index};
		shards->all[index] = shard;
		shards->count++;
	}
	return shard;
}

static void
bind_locked(struct pool *pool, struct stream_cache *cache)
{
	struct shards *shards = &pool->shards;
	struct shard *shard = unbound_shard_locked(pool);
	cache->request_count = 0;
	if (!shard)
		return;
	/* A thread that knew its former stream may be looking at it. */
	if (!(shards->closed_map >> shard->index & 1))
		spin_wait(&shard->lock, UINT64_MAX);
	shards->closed_map |= 1u << shard->index;
	shard->cache = cache;
	cache->shard = shard;
	shards->keys[shard->index] = shard_key_of(&cache->stream);
	shards->bound_map |= 1u << shard->index;
}

void
shard_unbind_locked(struct pool *pool, struct shard *shard)
{
	pool->shards.bound_map &= ~(1u << shard->index);
	pool->shards.keys[shard->index] = 0;
	shard->cache->request_count = BUSY_REQUEST_COUNT - 1;
	shard->cache->shard = NULL;
	shard->cache = NULL;
}

struct hash *
shard_note_request_locked(struct pool *pool, struct stream_cache *cache,
			  struct origin origin)
{
	if (!cache->shard && ++cache->request_count == BUSY_REQUEST_COUNT)
		bind_locked(pool, cache);
	struct shard *shard = cache->shard;
	if (!shard)
		return &pool->blocks.live;

	shard->origin = origin;
	shard->thread = (uintptr_t)pthread_self();
	shard->idle_count = 0;
	if (shard->records.spare_count < USUAL_RECORDS / 2 &&
	    object_pool_reserve(&pool->blocks.records, USUAL_RECORDS))
		object_pool_move(&pool->blocks.records, &shard->records,
				 USUAL_RECORDS);
	return &shard->live;
}

struct hash *
shards_table_of_locked(struct pool *pool, uint64_t address)
{
	for (unsigned i = 0; i < pool->shards.count; i++)
		if (hash_find(&pool->shards.all[i]->live, address))
			return &pool->shards.all[i]->live;
	return NULL;
}

void
shards_destroy(struct pool *pool)
{
	for (unsigned i = 0; i < pool->shards.count; i++) {
		hash_clear(&pool->shards.all[i]->live);
		free(pool->shards.all[i]);
	}
}
