/*
 * json.h: builds the JSON that the command prints, with yyjson.
 *
 * Like cli.h's allocators, these exit if host memory runs out.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* An object or a list that is being filled. */
struct json {
	struct yyjson_mut_doc *document;
	struct yyjson_mut_val *value;
};

enum json_layout {
	JSON_ONE_LINE,
	JSON_INDENTED,
};

/* The root object of a new document. One of the next two must end it. */
struct json json_begin(void);

/* The text, with no line end after it. The caller frees it. */
char *json_finish(struct json root, enum json_layout layout);

/* Prints the text and a line end on stdout. */
void json_print(struct json root, enum json_layout layout);

/*
 * Each of these adds one member. `key` is NULL in a list. It is not copied, so
 * it must last until the document ends.
 */
struct json json_add_object(struct json parent, const char *key);
struct json json_add_list(struct json parent, const char *key);
void json_add_null(struct json parent, const char *key);
void json_add_bool(struct json parent, const char *key, bool value);
void json_add_count(struct json parent, const char *key, uint64_t count);
void json_add_real(struct json parent, const char *key, double value);

/* A finite number, always with three decimals. */
void json_add_decimal(struct json parent, const char *key, double value);

/* Copies the text. Each byte that is not part of UTF-8 becomes U+FFFD. */
void json_add_string(struct json parent, const char *key, const char *text);

/* These add null in place of a value that is not known, or of empty text. */
void json_add_bool_if(struct json parent, const char *key, bool value,
		      bool is_known);
void json_add_count_if(struct json parent, const char *key, uint64_t count,
		       bool is_known);
void json_add_decimal_if(struct json parent, const char *key, double value,
			 bool is_known);
void json_add_string_or_null(struct json parent, const char *key,
			     const char *text);
