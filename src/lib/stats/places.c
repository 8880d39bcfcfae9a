#include "stats/places.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/list.h"
#include "base/lock.h"

struct record {
	struct hash_link link;
	struct place place;
	char texts[];
};

enum {
	ID_UNKNOWN = 1,
	ID_BACKWARD,
	ID_OTHER,
	ID_FIRST_LINE
};

const struct place place_unknown = {ID_UNKNOWN, 0, "(no Python line)", "", ""};
const struct place place_backward = {ID_BACKWARD, 0, "(backward pass)", "", ""};
const struct place place_other = {ID_OTHER, 0, "(other lines)", "", ""};

/* An entry of `by_id` is set before its number is given out. */
static struct mutex lock = MUTEX(LOCK_LEAF);
static struct hash by_key;
static const struct place *by_id[PLACE_LIMIT];

static const struct place *
add_locked(uint64_t key, const char *path, int line, const char *function)
{
	size_t id = ID_FIRST_LINE + by_key.count;
	if (id == PLACE_LIMIT)
		return &place_other;
	const char *name = path;
	for (const char *c = path; *c; c++)
		if (*c == '/')
			name = c + 1;
	char label[PLACE_PATH_BYTES + 16];
	snprintf(label, sizeof(label), "%s:%d", name, line);
	struct record *record = malloc(sizeof(*record) + strlen(label) +
				       strlen(path) + strlen(function) + 3);
	if (!record)
		return &place_other;

	char *path_copy = stpcpy(record->texts, label) + 1;
	char *function_copy = stpcpy(path_copy, path) + 1;
	stpcpy(function_copy, function);
	record->place = (struct place){(unsigned)id, line, record->texts,
				       path_copy, function_copy};
	hash_insert(&by_key, &record->link, key);
	by_id[id] = &record->place;
	return &record->place;
}

const struct place *
places_add(uint64_t key, const char *path, int line, const char *function)
{
	mutex_lock(&lock);
	struct hash_link *link = hash_find(&by_key, key);
	const struct place *place =
		link ? &CONTAINER_OF(link, struct record, link)->place
		     : add_locked(key, path, line, function);
	mutex_unlock(&lock);
	return place;
}

const struct place *
places_get(unsigned id)
{
	return id == ID_OTHER ? &place_other : by_id[id];
}
