/* utf8.h: tells valid UTF-8 from other bytes. */
#pragma once

/* The length of the well-formed sequence at `at`, or 0. */
static inline int
utf8_length(const unsigned char *at)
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
