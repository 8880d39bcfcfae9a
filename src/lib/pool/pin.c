/* Blocks that another process has open, which must outlast the job's free. */
#include "pool/pin.h"

#include <stdlib.h>

#include "pool/block.h"
#include "pool/stream_cache.h"

struct pool_pin {
	struct hash_link link; /* In pool.pins, while it has a block. */
	struct block *block;   /* NULL once its context has died. */
	size_t count;
	/* The job has freed it, behind the work of `stream`. */
	bool is_freed;
	struct stream_ref stream;
};

static struct pool_pin *
find_locked(struct pool *pool, uint64_t address)
{
	struct hash_link *link = hash_find(&pool->pins, address);
	return link ? CONTAINER_OF(link, struct pool_pin, link) : NULL;
}

static CUresult
pin_locked(struct pool *pool, uint64_t address, uint64_t serial,
	   struct pool_pin **out)
{
	struct block *block = block_find_locked(pool, address);
	if (!block || block->range.epoch != serial)
		return CUDA_ERROR_INVALID_VALUE;

	struct pool_pin *pin = find_locked(pool, address);
	if (!pin) {
		pin = calloc(1, sizeof(*pin));
		if (!pin)
			return CUDA_ERROR_OUT_OF_MEMORY;
		pin->block = block;
		block->is_pinned = true;
		hash_insert(&pool->pins, &pin->link, address);
	}
	pin->count++;
	*out = pin;
	return CUDA_SUCCESS;
}

CUresult
pool_pin(struct pool *pool, uint64_t address, uint64_t serial,
	 struct pool_pin **pin)
{
	pool_lock(pool);
	CUresult result = pin_locked(pool, address, serial, pin);
	pool_unlock(pool);
	return result;
}

static void
detach_locked(struct pool *pool, struct pool_pin *pin)
{
	hash_remove(&pool->pins, &pin->link);
	pin->block->is_pinned = false;
	pin->block = NULL;
}

/* The job's work on a freed block is behind the whole context's fence. */
static void
unpin_locked(struct pool *pool, struct pool_pin *pin)
{
	if (--pin->count > 0)
		return;
	struct block *block = pin->block;
	struct stream_cache *cache;
	block_note_activity_locked(pool);
	if (block && pin->is_freed) {
		/* With no host memory, it is kept until its context dies. */
		if (stream_cache_open_locked(pool, &pin->stream, &cache) !=
		    CUDA_SUCCESS)
			return;
		detach_locked(pool, pin);
		cache->unfenced_bytes += block->range.size_bytes;
		block_make_free_locked(pool, block, cache);
	} else if (block) {
		detach_locked(pool, pin);
	}
	free(pin);
}

void
pool_unpin(struct pool *pool, struct pool_pin *pin)
{
	pool_lock(pool);
	unpin_locked(pool, pin);
	pool_unlock(pool);
}

CUresult
pin_keep_may_unlock(struct pool *pool, struct block *block,
		    const struct stream_ref *stream)
{
	struct pool_pin *pin = find_locked(pool, block->range.start);
	CUresult result = CUDA_SUCCESS;
	pin->count++;
	if (!stream && !pool->defers_frees && !block->is_ordered)
		result = stream_caches_wait_context_may_unlock(pool,
							       pool->context);
	if (result == FENCE_IN_CAPTURE)
		result = CUDA_SUCCESS;
	if (result == CUDA_SUCCESS) {
		pin->is_freed = true;
		pin->stream = (struct stream_ref){
			.context = stream ? stream->context : pool->context,
			.device = pool->device};
		block_count_free_locked(pool, block);
	}
	unpin_locked(pool, pin);
	return result;
}

struct block *
pin_kept_block_locked(struct pool *pool, uint64_t address)
{
	struct pool_pin *pin = find_locked(pool, address);
	return pin && pin->is_freed ? pin->block : NULL;
}

struct pin_teardown {
	struct pool *pool;
	CUcontext context;
};

static void
forget_locked(struct hash_link *link, void *argument)
{
	const struct pin_teardown *teardown = argument;
	struct pool *pool = teardown->pool;
	struct pool_pin *pin = CONTAINER_OF(link, struct pool_pin, link);
	struct block *block = pin->block;
	if (pin->stream.context == teardown->context)
		pin->stream.context = pool->context;
	if (teardown->context != pool->context)
		return;

	detach_locked(pool, pin);
	if (pin->is_freed)
		block_make_free_locked(pool, block, NULL);
	if (pin->count == 0)
		free(pin);
}

void
pins_forget_context_locked(struct pool *pool, CUcontext context)
{
	hash_for_each(&pool->pins, forget_locked,
		      &(struct pin_teardown){pool, context});
}

struct pin_visit {
	void (*visit)(struct block *block, void *argument);
	void *argument;
};

static void
visit_block(struct hash_link *link, void *argument)
{
	const struct pin_visit *visit = argument;
	visit->visit(CONTAINER_OF(link, struct pool_pin, link)->block,
		     visit->argument);
}

void
pins_for_each_locked(struct pool *pool,
		     void (*visit)(struct block *block, void *argument),
		     void *argument)
{
	hash_for_each(&pool->pins, visit_block,
		      &(struct pin_visit){visit, argument});
}
