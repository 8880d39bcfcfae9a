/* object.h: reads the members of a record's JSON objects. */
#pragma once

#include <stdint.h>
#include <yyjson.h>

#include "cli/util/text.h"

/* More than any card or clock gives, and safe to add up and to format. */
#define MAX_COUNT (UINT64_C(1) << 56)
#define MAX_SECONDS 1e10

/*
 * An object being read. A missing or null member reads as 0 or as empty, and
 * one of the wrong type sets `is_damaged`.
 */
struct object {
	yyjson_obj_iter members; /* Fast when they are asked for in order. */
	bool *is_damaged;
};

static inline struct object
object_open(yyjson_val *value, bool *is_damaged)
{
	struct object object = {.is_damaged = is_damaged};
	*is_damaged |= !yyjson_obj_iter_init(value, &object.members) && value;
	return object;
}

static inline yyjson_val *
object_member(struct object *object, const char *key)
{
	/* yyjson would do arithmetic on a missing object's null pointer. */
	if (!object->members.obj)
		return NULL;
	yyjson_val *value = yyjson_obj_iter_get(&object->members, key);
	return yyjson_is_null(value) ? NULL : value;
}

static inline struct object
object_inner(struct object *object, const char *key)
{
	return object_open(object_member(object, key), object->is_damaged);
}

static inline yyjson_arr_iter
object_list(struct object *object, const char *key)
{
	yyjson_val *value = object_member(object, key);
	yyjson_arr_iter items = {0};
	*object->is_damaged |= !yyjson_arr_iter_init(value, &items) && value;
	return items;
}

/* Steps to a list's next object, unless `count` has reached `limit`. */
static inline bool
object_next(yyjson_arr_iter *items, int count, int limit, struct object *item)
{
	yyjson_val *value = count < limit ? yyjson_arr_iter_next(items) : NULL;
	*item = object_open(value, item->is_damaged);
	return value != NULL;
}

static inline double
object_number(struct object *object, const char *key, double most)
{
	yyjson_val *value = object_member(object, key);
	double result = yyjson_get_num(value);
	if (!value || (yyjson_is_num(value) && result >= 0 && result <= most))
		return result;
	*object->is_damaged = true;
	return 0;
}

static inline uint64_t
object_count(struct object *object, const char *key)
{
	return (uint64_t)object_number(object, key, (double)MAX_COUNT);
}

/* A request that was refused may be of any size. */
static inline uint64_t
object_any_count(struct object *object, const char *key)
{
	yyjson_val *value = yyjson_obj_get(object->members.obj, key);
	return yyjson_is_uint(value) ? yyjson_get_uint(value)
				     : object_count(object, key);
}

static inline void
object_string(struct object *object, const char *key, char *out,
	      size_t capacity)
{
	yyjson_val *value = object_member(object, key);
	const char *text = yyjson_get_str(value);
	*object->is_damaged |= value && !text;
	text_clean(out, capacity, text ? text : "");
}

#define OBJECT_STRING(object, key, array)                                      \
	object_string(object, key, array, sizeof(array))
