#include "routes/bindings.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/list.h"
#include "base/lock.h"

struct target {
	struct hash_link link;
	enum target_kind kind;
	CUcontext context;
	bool is_whole;
	struct list bindings; /* Their regions are disjoint. */
};

struct binding {
	struct list link;
	struct region region;
	struct hold *memory;
};

static struct mutex lock = MUTEX(LOCK_LEAF);
static struct hash targets[TARGET_KIND_COUNT]; /* Guarded by lock. */

static struct target *
target_of(struct hash_link *link)
{
	return link ? CONTAINER_OF(link, struct target, link) : NULL;
}

void
bindings_open(struct target_name name, CUcontext context, bool is_whole)
{
	mutex_lock(&lock);
	struct target *target = hash_find(&targets[name.kind], name.key)
					? NULL
					: malloc(sizeof(*target));
	if (target) {
		*target = (struct target){.kind = name.kind,
					  .context = context,
					  .is_whole = is_whole};
		list_init(&target->bindings);
		hash_insert(&targets[name.kind], &target->link, name.key);
	}
	mutex_unlock(&lock);
}

static bool
add_locked(struct list *bindings, struct region region, struct hold *memory)
{
	struct binding *binding = malloc(sizeof(*binding));
	if (!binding)
		return false;
	*binding =
		(struct binding){.region = region, .memory = hold_take(memory)};
	/* At the front, which a walk that is under way has passed. */
	list_append(bindings->next, &binding->link);
	return true;
}

static bool
overlap(const struct region *a, const struct region *b)
{
	for (int axis = 0; axis < 3; axis++)
		if (a->start[axis] >= b->end[axis] ||
		    b->start[axis] >= a->end[axis])
			return false;
	return a->part == b->part;
}

/* Splits off what lies outside `cut`. False without host memory. */
static bool
narrow_locked(struct list *bindings, struct binding *binding,
	      const struct region *cut)
{
	struct region *inside = &binding->region;
	for (int axis = 0; axis < 3; axis++) {
		struct region outside = *inside;
		outside.end[axis] = cut->start[axis];
		if (inside->start[axis] < cut->start[axis]) {
			if (!add_locked(bindings, outside, binding->memory))
				return false;
			inside->start[axis] = cut->start[axis];
		}
		outside = *inside;
		outside.start[axis] = cut->end[axis];
		if (inside->end[axis] > cut->end[axis]) {
			if (!add_locked(bindings, outside, binding->memory))
				return false;
			inside->end[axis] = cut->end[axis];
		}
	}
	return true;
}

static void
drop_all(struct list *bindings, const struct stream_ref *stream)
{
	LIST_FOR_EACH (link, bindings) {
		struct binding *binding =
			CONTAINER_OF(link, struct binding, link);
		hold_drop(binding->memory, stream);
		free(binding);
	}
}

static void
cut_locked(struct list *bindings, const struct region *cut,
	   struct list *removed)
{
	LIST_FOR_EACH (link, bindings) {
		struct binding *binding =
			CONTAINER_OF(link, struct binding, link);
		if (overlap(&binding->region, cut) &&
		    narrow_locked(bindings, binding, cut)) {
			list_remove(link);
			list_append(removed, link);
		}
	}
}

void
bindings_set(struct target_name name, struct region region, struct hold *memory,
	     const struct stream_ref *stream)
{
	struct list removed = {&removed, &removed};
	mutex_lock(&lock);
	struct target *target =
		target_of(hash_find(&targets[name.kind], name.key));
	if (target) {
		if (target->is_whole)
			region = region_of_range(0, 0, 1);
		cut_locked(&target->bindings, &region, &removed);
		if (memory)
			add_locked(&target->bindings, region, memory);
	}
	mutex_unlock(&lock);
	drop_all(&removed, stream);
}

struct target *
bindings_take(struct target_name name)
{
	mutex_lock(&lock);
	struct hash_link *link = hash_take(&targets[name.kind], name.key);
	mutex_unlock(&lock);
	return target_of(link);
}

void
bindings_finish(struct target *target, bool is_destroyed)
{
	if (target && is_destroyed) {
		drop_all(&target->bindings, NULL);
		free(target);
	} else if (target) {
		mutex_lock(&lock);
		hash_insert(&targets[target->kind], &target->link,
			    target->link.key);
		mutex_unlock(&lock);
	}
}

struct sweep {
	CUcontext context;
	struct hash_link *dead;
};

static void
sweep_locked(struct hash_link *link, void *argument)
{
	struct sweep *sweep = argument;
	if (target_of(link)->context != sweep->context)
		return;
	hash_remove(&targets[TARGET_ARRAY], link);
	link->next = sweep->dead;
	sweep->dead = link;
}

void
bindings_forget_context(CUcontext context)
{
	struct sweep sweep = {context, NULL};
	mutex_lock(&lock);
	hash_for_each(&targets[TARGET_ARRAY], sweep_locked, &sweep);
	mutex_unlock(&lock);
	for (struct hash_link *link = sweep.dead, *next; link; link = next) {
		next = link->next;
		bindings_finish(target_of(link), true);
	}
}
