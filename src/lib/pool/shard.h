/*
 * shard.h: a busy stream's share of the pool, under a lock of its own.
 *
 * A request that its stream's own frees can serve takes only that lock, so
 * threads on different streams do not meet. While a shard is open, it alone
 * touches its stream's cache and its live blocks, and nothing else in the pool
 * changes. Whoever takes the pool's lock first closes every shard, which adds
 * its counts to the pool's. So the rest of the pool never sees one at work.
 */
#pragma once

#include "pool/types.h"

/* What one request may take. */
#define SHARD_STEP_RECORDS 2

struct shard {
	_Alignas(128) struct spin_lock lock;
	struct origin origin;       /* Of every block that it handles. */
	bool is_alone;              /* No other shard is in use. */
	bool takes_only_slots;      /* The pool places the larger blocks. */
	struct stream_cache *cache; /* NULL while it has no stream. */

	/* How far its live bytes may rise with no new peak of any kind. */
	uint64_t room_bytes;
	uint64_t last_serial; /* It rises by SHARD_LIMIT, so none is shared. */
	/* The rest counts from when it was opened. */
	uint64_t alloc_count;
	uint64_t free_count;
	int64_t used_bytes;
	uint64_t unnoted_bytes;
	uint64_t note_after_bytes;
	/* Slots that it has reused and not counted, linked by `below`. */
	struct range *uncounted_slots;
	struct object_pool records; /* Only spare ones of the pool's. */
	uint64_t opened_room_bytes;
	uint64_t sizes[SIZE_BUCKETS];

	/* Its blocks are in no other table, even when its stream has gone. */
	struct hash live;
	uintptr_t thread; /* The last to bring its stream to the pool. */
	bool has_uncounted_changes; /* To its slots. */
	unsigned index;
	unsigned idle_count; /* Its closings in a row with nothing done. */
};

/* Two streams can have the same one, so it only says where to look. */
static inline uint64_t
shard_key_of(const struct stream_ref *stream)
{
	return (uintptr_t)stream->handle + (stream->thread_id << 4);
}

/*
 * Call for each request that the pool serves on a stream. Returns the table for
 * its block.
 */
struct hash *shard_note_request_locked(struct pool *pool,
				       struct stream_cache *cache,
				       struct origin origin);

/* Shares out the room below the peaks again. It takes the pool's lock. */
void shards_share_room(struct pool *pool);

void shard_unbind_locked(struct pool *pool, struct shard *shard);
void shards_destroy(struct pool *pool);

/* The shard's table that has a live block, or NULL. */
struct hash *shards_table_of_locked(struct pool *pool, uint64_t address);
