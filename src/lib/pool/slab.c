/* Blocks under 256 KiB: size classes, in slabs that are cut from chunks. */
#include "pool/slab.h"

#include <stdlib.h>

#define SLAB_LEAST_BYTES (32 * KIB)

/* Only a class of many slots has larger slabs, which need fewer records. */
#define SLAB_USUAL_BYTES (512 * KIB)

static uint32_t
class_bytes(int size_class)
{
	uint32_t index = (uint32_t)size_class;
	uint32_t units = index < EXACT_UNITS
				 ? index + 1
				 : (index % 8 + 9) << (index / 8 - 1);
	return units * HEAP_UNIT_BYTES;
}

static uint64_t
full_map(const struct slab *slab)
{
	return ~UINT64_C(0) >> (64 - slab->slot_count);
}

/* A slab is cut from ready memory, since any stream may use its slots. */
static struct slab *
add_slab_locked(struct pool *pool, struct arena *arena, int size_class)
{
	/* Slabs grow with their class, so a rare size holds little. */
	uint64_t slot_bytes = class_bytes(size_class);
	uint64_t count = max_u64(arena->slot_counts[size_class] / 2,
				 SLAB_LEAST_BYTES / slot_bytes);
	uint64_t most_count = max_u64(SLAB_USUAL_BYTES / slot_bytes,
				      arena->slot_counts[size_class] / 64);
	count = min_u64(max_u64(count, 1), min_u64(most_count, 64));

	struct range *range =
		bins_find(&arena->ready.medium, count * slot_bytes);
	if (!range) {
		range = bins_find(&arena->ready.medium, slot_bytes);
		if (!range)
			return NULL;
		count = min_u64(count, range->size_bytes / slot_bytes);
	}
	struct slab *slab = malloc(sizeof(*slab));
	if (!slab)
		return NULL;

	*slab = (struct slab){
		.memory =
			block_of(heap_carve(&pool->blocks.records, range,
					    range->start, count * slot_bytes)),
		.slot_bytes = (uint32_t)slot_bytes,
		.slot_count = (uint8_t)count,
		.size_class = (uint8_t)size_class,
	};
	slab->free_map = full_map(slab);
	slab->chunk = slab->memory->range.region;
	slab->memory->tier = TIER_SLAB;
	slab->memory->slab = slab;
	list_append(&arena->open_slabs[size_class], &slab->link);
	arena->slot_counts[size_class] += slab->slot_count;
	return slab;
}

static void
dissolve_locked(struct pool *pool, struct arena *arena, struct slab *slab)
{
	list_remove(&slab->link);
	arena->slot_counts[slab->size_class] -= slab->slot_count;
	heap_free(&pool->blocks.records, &slab->memory->range,
		  &arena->ready.medium, 0);
	free(slab);
}

struct block *
slab_take_ready_locked(struct pool *pool, enum arena_kind kind, int size_class)
{
	struct arena *arena = &pool->arenas[kind];
	struct list *open = &arena->open_slabs[size_class];
	struct slab *slab =
		list_is_empty(open)
			? add_slab_locked(pool, arena, size_class)
			: CONTAINER_OF(open->next, struct slab, link);
	if (!slab)
		return NULL;

	uint64_t index = (uint64_t)__builtin_ctzll(slab->free_map);
	slab->free_map &= slab->free_map - 1;
	if (!slab->free_map)
		list_remove(&slab->link);
	return block_of(
		heap_add(&pool->blocks.records, slab,
			 slab->memory->range.start + index * slab->slot_bytes,
			 slab->slot_bytes));
}

void
slab_put_ready_locked(struct pool *pool, struct block *slot)
{
	struct slab *slab = slot->range.region;
	struct arena *arena = &pool->arenas[slot->arena];
	struct list *open = &arena->open_slabs[slab->size_class];
	uint32_t offset =
		(uint32_t)(slot->range.start - slab->memory->range.start);
	object_pool_give(&pool->blocks.records, slot);
	if (!slab->free_map)
		list_append(open, &slab->link);
	slab->free_map |= UINT64_C(1) << offset / slab->slot_bytes;

	/* The last open slab stays, or a lone block would keep remaking it. */
	if (slab->free_map == full_map(slab) && open->next != open->prev)
		dissolve_locked(pool, arena, slab);
}

void
slab_retire_locked(struct pool *pool, struct free_lists *lists, uint64_t epoch)
{
	for (int i = 0; i < SLOT_CLASSES && lists->slot_count > 0; i++) {
		struct range **place = &lists->slots[i];
		while (*place && (*place)->epoch > epoch)
			place = &(*place)->next;
		while (*place) {
			struct range *slot = *place;
			*place = slot->next;
			lists->slot_count--;
			slab_put_ready_locked(pool, block_of(slot));
		}
	}
}

bool
slab_purge_locked(struct pool *pool)
{
	bool has_purged = false;
	for (int i = 0; i < ARENA_COUNT * SLOT_CLASSES; i++) {
		/* A slab stays empty only if it was alone, so it is first. */
		struct arena *arena = &pool->arenas[i / SLOT_CLASSES];
		struct list *open = &arena->open_slabs[i % SLOT_CLASSES];
		if (list_is_empty(open))
			continue;
		struct slab *slab = CONTAINER_OF(open->next, struct slab, link);
		if (slab->free_map == full_map(slab)) {
			dissolve_locked(pool, arena, slab);
			has_purged = true;
		}
	}
	return has_purged;
}
