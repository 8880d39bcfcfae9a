#include "log/json_writer.h"

#include <inttypes.h>

#include "base/units.h"
#include "base/utf8.h"

void
json_key(struct buffer *out, const char *key)
{
	bool is_first = out->text[out->length - 1] == '{';
	buffer_add(out, "%s\"%s\":", is_first ? "" : ",", key);
}

void
json_count(struct buffer *out, const char *key, uint64_t value)
{
	json_key(out, key);
	buffer_add(out, "%" PRIu64, value);
}

void
json_decimal(struct buffer *out, const char *key, double value, int places)
{
	json_key(out, key);
	buffer_add(out, "%s", units_decimal(value, places).text);
}

void
json_flag(struct buffer *out, const char *key, bool value)
{
	json_key(out, key);
	buffer_add(out, "%s", value ? "true" : "false");
}

void
json_string(struct buffer *out, const char *key, const char *text)
{
	json_key(out, key);
	buffer_add(out, "\"");
	for (const unsigned char *c = (const unsigned char *)text; *c;) {
		int length = utf8_length(c);
		if (length == 0)
			buffer_add(out, "\\ufffd");
		else if (*c == '"' || *c == '\\')
			buffer_add(out, "\\%c", *c);
		else if (*c < ' ' || *c == 0x7f)
			buffer_add(out, "\\u%04x", *c);
		else
			buffer_add(out, "%.*s", length, (const char *)c);
		c += length ? length : 1;
	}
	buffer_add(out, "\"");
}

void
json_open_object(struct buffer *out, const char *key)
{
	json_key(out, key);
	buffer_add(out, "{");
}

void
json_open_list(struct buffer *out, const char *key)
{
	json_key(out, key);
	buffer_add(out, "[");
}

void
json_open_item(struct buffer *out)
{
	buffer_add(out, out->text[out->length - 1] == '[' ? "{" : ",{");
}
