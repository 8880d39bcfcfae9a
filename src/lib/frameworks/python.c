#include "frameworks/python.h"

#include <stdio.h>
#include <string.h>

struct python python;
struct python_types python_types;
struct object **python_exception;

bool
python_find(void *(*look_up)(const char *name))
{
	python_exception = look_up("PyExc_Exception");
	if (!python_exception)
		return false;
	python_types = (struct python_types){
		look_up("PyType_Type"), look_up("PyCode_Type"),
		look_up("PyUnicode_Type"), look_up("PyBytes_Type")};
	bool is_complete = true;
#define CALL(is_needed, result, name, ...)                                     \
	*(void **)&python.name = look_up(#name);                               \
	is_complete &= python.name || !(is_needed);
#include "frameworks/python.def"
#undef CALL
	return is_complete;
}

static struct object *
quietly(struct object *result)
{
	if (!result)
		python.PyErr_Clear();
	return result;
}

void
python_drop(struct object *object)
{
	if (object)
		python.Py_DecRef(object);
}

struct object *
python_none(void)
{
	return python.Py_BuildValue("");
}

struct object *
python_module(const char *name)
{
	return quietly(python.PyMapping_GetItemString(
		python.PyImport_GetModuleDict(), name));
}

struct object *
python_get(struct object *object, const char *path)
{
	struct object *found = NULL;
	while (object && *path) {
		char name[64];
		int length = (int)strcspn(path + 1, "./");
		snprintf(name, sizeof(name), "%.*s", length, path + 1);
		object = quietly(
			*path == '.'
				? python.PyObject_GetAttrString(object, name)
				: python.PyMapping_GetItemString(object, name));
		python_drop(found);
		found = object;
		path += 1 + length;
	}
	return found;
}

struct object *
python_item(struct object *sequence, ssize_t index)
{
	return sequence ? quietly(python.PySequence_GetItem(sequence, index))
			: NULL;
}

struct object *
python_call(struct object *object, const char *method, const char *format, ...)
{
	struct object *function = python_get(object, method);
	if (!function)
		return NULL;
	va_list values;
	va_start(values, format);
	struct object *arguments = python.Py_VaBuildValue(format, values);
	va_end(values);
	struct object *result = quietly(
		arguments ? python.PyObject_Call(function, arguments, NULL)
			  : NULL);
	python_drop(arguments);
	python_drop(function);
	return result;
}

uint64_t
python_to_number(struct object *object)
{
	uint64_t number = object ? python.PyLong_AsUnsignedLongLong(object)
				 : PYTHON_NO_NUMBER;
	if (number == PYTHON_NO_NUMBER)
		python.PyErr_Clear();
	python_drop(object);
	return number;
}

bool
python_to_flag(struct object *object)
{
	int truth = object ? python.PyObject_IsTrue(object) : 0;
	if (truth < 0)
		python.PyErr_Clear();
	python_drop(object);
	return truth > 0;
}

bool
python_to_text(struct object *object, char *text, size_t capacity)
{
	struct object *bytes =
		object ? quietly(python.PyUnicode_AsUTF8String(object)) : NULL;
	snprintf(text, capacity, "%s",
		 bytes ? python.PyBytes_AsString(bytes) : "");
	python_drop(bytes);
	python_drop(object);
	return bytes != NULL;
}

bool
python_equals(struct object *object, const char *text)
{
	char found[64];
	return python_to_text(object, found, sizeof(found)) &&
	       strcmp(found, text) == 0;
}
