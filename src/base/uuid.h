/* uuid.h: a card's UUID as text, the way that nvidia-smi gives it. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#define UUID_TEXT_BYTES 48

static inline void
uuid_format(const char bytes[16], char text[UUID_TEXT_BYTES])
{
	int length = snprintf(text, UUID_TEXT_BYTES, "GPU");
	for (int i = 0; i < 16; i++) {
		bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
		length += snprintf(text + length,
				   (size_t)(UUID_TEXT_BYTES - length), "%s%02x",
				   starts_group ? "-" : "",
				   (unsigned char)bytes[i]);
	}
}
