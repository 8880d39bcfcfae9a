#include "cli/util/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yyjson.h>

#include "base/utf8.h"
#include "cli/util/cli.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

struct json
json_begin(void)
{
	yyjson_mut_doc *document = yyjson_mut_doc_new(NULL);
	yyjson_mut_val *root = yyjson_mut_obj(document);
	if (!root)
		cli_out_of_memory();
	yyjson_mut_doc_set_root(document, root);
	return (struct json){document, root};
}

char *
json_finish(struct json root, enum json_layout layout)
{
	char *text = yyjson_mut_write(
		root.document,
		layout == JSON_INDENTED ? YYJSON_WRITE_PRETTY_TWO_SPACES : 0,
		NULL);
	yyjson_mut_doc_free(root.document);
	if (!text)
		cli_out_of_memory();
	return text;
}

void
json_print(struct json root, enum json_layout layout)
{
	char *text = json_finish(root, layout);
	puts(text);
	free(text);
}

static struct json
add(struct json parent, const char *key, yyjson_mut_val *value)
{
	if (!(key ? yyjson_mut_obj_add_val(parent.document, parent.value, key,
					   value)
		  : yyjson_mut_arr_append(parent.value, value)))
		cli_out_of_memory();
	return (struct json){parent.document, value};
}

struct json
json_add_object(struct json parent, const char *key)
{
	return add(parent, key, yyjson_mut_obj(parent.document));
}

struct json
json_add_list(struct json parent, const char *key)
{
	return add(parent, key, yyjson_mut_arr(parent.document));
}

void
json_add_null(struct json parent, const char *key)
{
	add(parent, key, yyjson_mut_null(parent.document));
}

void
json_add_bool(struct json parent, const char *key, bool value)
{
	add(parent, key, yyjson_mut_bool(parent.document, value));
}

void
json_add_count(struct json parent, const char *key, uint64_t count)
{
	add(parent, key, yyjson_mut_uint(parent.document, count));
}

void
json_add_real(struct json parent, const char *key, double value)
{
	add(parent, key, yyjson_mut_real(parent.document, value));
}

void
json_add_decimal(struct json parent, const char *key, double value)
{
	/* yyjson drops trailing zeroes, and before 0.10 it cannot round. */
	char *text = cli_format("%.3f", value);
	add(parent, key, yyjson_mut_rawcpy(parent.document, text));
	free(text);
}

void
json_add_string(struct json parent, const char *key, const char *text)
{
	/* A path may hold any bytes, and JSON only Unicode. */
	char *valid =
		cli_zeroed(strlen(text) + 1, strlen(REPLACEMENT_CHARACTER));
	char *out = valid;

	for (const unsigned char *at = (const unsigned char *)text; *at;) {
		int length = utf8_length(at);
		out = length ? mempcpy(out, at, (size_t)length)
			     : stpcpy(out, REPLACEMENT_CHARACTER);
		at += length ? length : 1;
	}
	add(parent, key, yyjson_mut_strcpy(parent.document, valid));
	free(valid);
}

void
json_add_bool_if(struct json parent, const char *key, bool value, bool is_known)
{
	if (is_known)
		json_add_bool(parent, key, value);
	else
		json_add_null(parent, key);
}

void
json_add_count_if(struct json parent, const char *key, uint64_t count,
		  bool is_known)
{
	if (is_known)
		json_add_count(parent, key, count);
	else
		json_add_null(parent, key);
}

void
json_add_decimal_if(struct json parent, const char *key, double value,
		    bool is_known)
{
	if (is_known)
		json_add_decimal(parent, key, value);
	else
		json_add_null(parent, key);
}

void
json_add_string_or_null(struct json parent, const char *key, const char *text)
{
	if (text && *text)
		json_add_string(parent, key, text);
	else
		json_add_null(parent, key);
}
