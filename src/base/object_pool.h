/*
 * object_pool.h: host memory for many records of one size.
 *
 * An operation reserves the records that it may need before it changes
 * anything, so that it cannot run out half-way. The owner locks.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct store_link {
	struct store_link *next;
};

struct store {
	size_t record_bytes;
	size_t spare_count;
	struct store_link *spare;
	struct store_link *batches;
};

void store_init(struct store *store, size_t record_bytes);
void store_destroy(struct store *store);
bool store_add_batch(struct store *store);

/* Makes sure that `count` calls of store_take() will succeed. */
static inline bool
store_reserve(struct store *store, size_t count)
{
	while (store->spare_count < count)
		if (!store_add_batch(store))
			return false;
	return true;
}

/* The record is not cleared. */
static inline void *
store_take(struct store *store)
{
	struct store_link *record = store->spare;
	store->spare = record->next;
	store->spare_count--;
	return record;
}

static inline void
store_give(struct store *store, void *record)
{
	struct store_link *link = record;
	link->next = store->spare;
	store->spare = link;
	store->spare_count++;
}
