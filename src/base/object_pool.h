/*
 * object_pool.h: host memory for many records of one size.
 *
 * An operation reserves the records that it may need before it changes
 * anything, so that it cannot run out half-way. The owner locks.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct object_pool_link {
	struct object_pool_link *next;
};

struct object_pool {
	size_t record_bytes;
	/* In this many more batches, no two records share a cache line. */
	size_t padded_batch_count;
	size_t spare_count;
	/* Reserved by operations that have let go of the owner's lock. */
	size_t kept_count;
	struct object_pool_link *spare;
	struct object_pool_link *batches;
};

void object_pool_init(struct object_pool *objects, size_t record_bytes);
void object_pool_destroy(struct object_pool *objects);
bool object_pool_add_batch(struct object_pool *objects);

/* Makes sure that `count` calls of object_pool_take() will succeed. */
static inline bool
object_pool_reserve(struct object_pool *objects, size_t count)
{
	while (objects->spare_count < count + objects->kept_count)
		if (!object_pool_add_batch(objects))
			return false;
	return true;
}

/* The record is not cleared. */
static inline void *
object_pool_take(struct object_pool *objects)
{
	struct object_pool_link *record = objects->spare;
	objects->spare = record->next;
	objects->spare_count--;
	return record;
}

static inline void
object_pool_give(struct object_pool *objects, void *record)
{
	struct object_pool_link *link = record;
	link->next = objects->spare;
	objects->spare = link;
	objects->spare_count++;
}

/* The records stay the property of the pool whose batch they are in. */
static inline void
object_pool_move(struct object_pool *from, struct object_pool *to, size_t count)
{
	while (count-- > 0)
		object_pool_give(to, object_pool_take(from));
}
