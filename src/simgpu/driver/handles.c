#include "handles.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base.h"

/* From the top: 27 bits of generation, 5 of kind, 28 of index, 4 of zeros. */
#define GENERATION_SHIFT 37
#define KIND_SHIFT 32
#define INDEX_SHIFT 4
#define SHELF_SLOTS 4096
#define SHELVES 65536

struct slot {
	_Atomic uintptr_t handle; /* 0 while the slot is free. */
	void *_Atomic object;
	void *_Atomic owner;
	uint32_t generation;
	uint32_t next_free;
};

/* Shelves never move or go away, which is what lets readers take no lock. */
static struct slot *_Atomic shelves[SHELVES];
static uint32_t slot_count = 1; /* Index 0 ends the free list. */
static uint32_t first_free;

static struct slot *
slot_at(uint32_t index)
{
	struct slot *shelf = shelves[index / SHELF_SLOTS];
	return &shelf[index % SHELF_SLOTS];
}

static uint32_t
index_of(const void *handle)
{
	return (uint32_t)(uintptr_t)handle >> INDEX_SHIFT;
}

static uint32_t
take_index(void)
{
	uint32_t index = first_free;
	if (index) {
		first_free = slot_at(index)->next_free;
		return index;
	}
	if (slot_count == SHELVES * SHELF_SLOTS) {
		say("too many live objects");
		abort();
	}
	index = slot_count++;
	if (!shelves[index / SHELF_SLOTS])
		shelves[index / SHELF_SLOTS] =
			must_calloc(SHELF_SLOTS, sizeof(struct slot));
	return index;
}

void *
handle_open(enum handle_kind kind, void *object, void *owner)
{
	uint32_t index = take_index();
	struct slot *slot = slot_at(index);
	uintptr_t handle = (uintptr_t)++slot->generation << GENERATION_SHIFT |
			   (uintptr_t)kind << KIND_SHIFT |
			   (uintptr_t)index << INDEX_SHIFT;
	slot->object = object;
	slot->owner = owner;
	slot->handle = handle;
	return (void *)handle;
}

void
handle_close(const void *handle)
{
	struct slot *slot = slot_at(index_of(handle));
	slot->handle = 0;
	slot->next_free = first_free;
	first_free = index_of(handle);
}

static struct slot *
find(enum handle_kind kind, const void *handle)
{
	if (((uintptr_t)handle >> KIND_SHIFT & 0x1f) != kind ||
	    !shelves[index_of(handle) / SHELF_SLOTS])
		return NULL;
	struct slot *slot = slot_at(index_of(handle));
	return slot->handle == (uintptr_t)handle ? slot : NULL;
}

void *
handle_object(enum handle_kind kind, const void *handle)
{
	struct slot *slot = find(kind, handle);
	void *object = slot ? slot->object : NULL;
	/* The slot may have changed hands since it was found. */
	return slot && slot->handle == (uintptr_t)handle ? object : NULL;
}

void *
handle_owner(enum handle_kind kind, const void *handle)
{
	struct slot *slot = find(kind, handle);
	void *owner = slot ? slot->owner : NULL;
	return slot && slot->handle == (uintptr_t)handle ? owner : NULL;
}
