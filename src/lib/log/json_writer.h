/*
 * json_writer.h: adds members to the JSON object or list that a buffer ends in.
 * The caller closes what it opens.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

void json_key(struct buffer *out, const char *key);
void json_count(struct buffer *out, const char *key, uint64_t value);
void json_decimal(struct buffer *out, const char *key, double value,
		  int places);
void json_flag(struct buffer *out, const char *key, bool value);
void json_string(struct buffer *out, const char *key, const char *text);
void json_open_object(struct buffer *out, const char *key);
void json_open_list(struct buffer *out, const char *key);
void json_open_item(struct buffer *out);
