/*
 * python.h: the interpreter's stable C ABI, found at run time.
 *
 * Everything but python_find() needs the GIL. An object that is returned is the
 * caller's to drop. The helpers take NULL for "not there", pass it on, and
 * leave no Python error set, so a chain of them needs one check at its end.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct object;

/* A C function that Python can call. It is laid out as PyMethodDef. */
struct python_method {
	const char *name;
	struct object *(*run)(struct object *self, struct object *arguments);
	int flags;
	const char *documentation;
};

#define PYTHON_METHOD(name, run)                                               \
	{                                                                      \
		name, run, 1, NULL                                             \
	}

struct python {
#define CALL(is_needed, result, name, ...) result (*name)(__VA_ARGS__);
#include "frameworks/python.def"
#undef CALL
};

struct python_types {
	const void *type, *code, *string, *bytes;
};

extern struct python python;
extern struct python_types python_types;
extern struct object **python_exception; /* The class Exception. */

/* Whether the process has an interpreter whose symbols `look_up` finds. */
bool python_find(void *(*look_up)(const char *name));

void python_drop(struct object *object);
struct object *python_none(void);

/* A module that the job has imported. This imports nothing. */
struct object *python_module(const char *name);

/* `path` has attributes after dots and keys after slashes: ".a/b/c". */
struct object *python_get(struct object *object, const char *path);
struct object *python_item(struct object *sequence, ssize_t index);

/* `method` is such a path. `format` is Py_BuildValue's, for a tuple: "(i)". */
struct object *python_call(struct object *object, const char *method,
			   const char *format, ...);

/* These take their argument over. */
#define PYTHON_NO_NUMBER UINT64_MAX
uint64_t python_to_number(struct object *object);
bool python_to_flag(struct object *object);
bool python_to_text(struct object *object, char *text, size_t capacity);
bool python_equals(struct object *object, const char *text);
