#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

#define SPARSE_BUCKET_LIMIT 16384

static size_t
bucket_count(const struct hash *hash)
{
	return (size_t)1 << (HASH_BUILT_IN_BITS + hash->doublings);
}

static struct hash_link **
all_buckets(struct hash *hash)
{
	return hash->grown ? hash->grown : hash->built_in;
}

/* A small table stays sparse, since each collision is a missed branch. */
static size_t
count_limit(const struct hash *hash)
{
	size_t buckets = bucket_count(hash);
	return hash->grown && buckets <= SPARSE_BUCKET_LIMIT ? buckets / 8
							     : buckets;
}

void
hash_grow(struct hash *hash)
{
	hash->count_limit = count_limit(hash);
	if (hash->count <= hash->count_limit)
		return;

	size_t old_count = bucket_count(hash);
	struct hash_link **old = all_buckets(hash);
	struct hash_link **grown =
		calloc(old_count * 2, sizeof(struct hash_link *));
	if (!grown)
		return;

	hash->grown = grown;
	hash->doublings++;
	for (size_t i = 0; i < old_count; i++) {
		for (struct hash_link *link = old[i], *next; link;
		     link = next) {
			next = link->next;
			hash_push(hash, link);
		}
	}
	if (old != hash->built_in)
		free(old);
}

struct hash_link *
hash_find_next(const struct hash_link *link)
{
	struct hash_link *next = link->next;
	while (next && next->key != link->key)
		next = next->next;
	return next;
}

void
hash_remove(struct hash *hash, struct hash_link *link)
{
	struct hash_link **place = hash_bucket(hash, link->key);
	while (*place != link)
		place = &(*place)->next;
	*place = link->next;
	hash->count--;
}

void
hash_for_each(struct hash *hash,
	      void (*visit)(struct hash_link *link, void *argument),
	      void *argument)
{
	struct hash_link **buckets = all_buckets(hash);
	for (size_t i = 0; i < bucket_count(hash); i++) {
		for (struct hash_link *link = buckets[i], *next; link;
		     link = next) {
			next = link->next;
			visit(link, argument);
		}
	}
}

void
hash_clear(struct hash *hash)
{
	free(hash->grown);
	memset(hash, 0, sizeof(*hash));
}

static void
free_member(struct hash_link *link, void *hash)
{
	hash_remove(hash, link);
	free(link);
}

void
hash_free_members(struct hash *hash)
{
	hash_for_each(hash, free_member, hash);
	hash_clear(hash);
}
