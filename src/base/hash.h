/*
 * hash.h: a table from 64-bit keys to members that carry their own link.
 *
 * Inserting cannot fail: a table that cannot grow just gets slower. A zeroed
 * table is empty. The owner locks.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct hash_link {
	struct hash_link *next;
	uint64_t key;
};

#define HASH_BUILT_IN_BITS 4

struct hash {
	struct hash_link **grown; /* NULL while `built_in` is enough. */
	unsigned doublings;
	size_t count;
	size_t count_limit; /* Above it, growing is considered. */
	struct hash_link *built_in[1 << HASH_BUILT_IN_BITS];
};

static inline struct hash_link **
hash_bucket(struct hash *hash, uint64_t key)
{
	uint64_t mixed = (key ^ key >> 21) * UINT64_C(0x9e3779b97f4a7c15);
	return (hash->grown ? hash->grown : hash->built_in) +
	       (mixed >> (64 - HASH_BUILT_IN_BITS - hash->doublings));
}

static inline struct hash_link *
hash_find(struct hash *hash, uint64_t key)
{
	struct hash_link *link = *hash_bucket(hash, key);
	while (link && link->key != key)
		link = link->next;
	return link;
}

/* The next member with the same key, where keys may repeat. */
struct hash_link *hash_find_next(const struct hash_link *link);

static inline void
hash_push(struct hash *hash, struct hash_link *link)
{
	struct hash_link **bucket = hash_bucket(hash, link->key);
	link->next = *bucket;
	*bucket = link;
}

void hash_grow(struct hash *hash);

static inline void
hash_insert(struct hash *hash, struct hash_link *link, uint64_t key)
{
	if (++hash->count > hash->count_limit)
		hash_grow(hash);
	link->key = key;
	hash_push(hash, link);
}

/* No later insert allocates. */
static inline void
hash_stop_growing(struct hash *hash)
{
	hash->count_limit = SIZE_MAX;
}

/* Finds a member and removes it, or gives NULL. */
static inline struct hash_link *
hash_take(struct hash *hash, uint64_t key)
{
	struct hash_link **place = hash_bucket(hash, key);
	while (*place && (*place)->key != key)
		place = &(*place)->next;
	struct hash_link *link = *place;
	if (link) {
		*place = link->next;
		hash->count--;
	}
	return link;
}

void hash_remove(struct hash *hash, struct hash_link *link);

/* `visit` may remove the member that it is given, and must not insert. */
void hash_for_each(struct hash *hash,
		   void (*visit)(struct hash_link *link, void *argument),
		   void *argument);

/* Forgets every member, and frees the buckets. */
void hash_clear(struct hash *hash);

/* The same for members from malloc() that begin with their link. Frees them. */
void hash_free_members(struct hash *hash);
