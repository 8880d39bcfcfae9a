#include "cli/util/text.h"

#include <stdbool.h>

int
text_character_length(const unsigned char *at)
{
	if (*at < 0x80)
		return 1;
	if (*at < 0xc2 || *at > 0xf4)
		return 0;

	int length = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
	/* These rule out overlong forms, surrogates and too high codes. */
	unsigned low = *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80;
	unsigned high = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;
	for (int i = 1; i < length; i++, low = 0x80, high = 0xbf) {
		if (at[i] < low || at[i] > high)
			return 0;
	}
	return length;
}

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
		int length = text_character_length(at);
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
