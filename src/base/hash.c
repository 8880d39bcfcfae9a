#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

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

static void
push(struct hash *hash, struct hash_link *link)
{
	struct hash_link **bucket = hash_bucket(hash, link->key);
	link->next = *bucket;
	*bucket = link;
}

static void
grow(struct hash *hash)
{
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
			push(hash, link);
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
hash_insert(struct hash *hash, struct hash_link *link, uint64_t key)
{
	if (++hash->count > bucket_count(hash))
		grow(hash);
	link->key = key;
	push(hash, link);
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
