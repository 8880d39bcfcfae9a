#include "cli/util/text.h"

#include <stdbool.h>

#include "base/utf8.h"

/* Both sets of control codes, line separators, and changes of direction. */
static bool
is_control(const unsigned char *at, int length)
{
	if (length == 1)
		return *at < ' ' || *at == 0x7f;
	if (length == 2)
		return at[0] == 0xc2 && at[1] < 0xa0;
	return at[0] == 0xe2 &&
	       ((at[1] == 0x80 && at[2] >= 0xa8 && at[2] <= 0xae) ||
		(at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9));
}

void
text_clean(char *out, size_t capacity, const char *text)
{
	size_t used = 0;

	for (const unsigned char *at = (const unsigned char *)text; *at;) {
		int length = utf8_length(at);
		bool is_kept = length > 0 && !is_control(at, length);
		if (used + (size_t)(is_kept ? length : 1) >= capacity)
			break;
		if (!is_kept)
			out[used++] = '?';
		for (int i = 0; is_kept && i < length; i++)
			out[used++] = (char)at[i];
		at += length ? length : 1;
	}
	out[used] = '\0';
}

int
text_width(const char *text)
{
	int width = 0;
	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}
