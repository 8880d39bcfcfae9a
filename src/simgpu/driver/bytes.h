/*
 * bytes.h: the contents of a piece of memory. They take host memory only where
 * they were written, and no mapping or descriptor of their own.
 */
#pragma once

#include <stdint.h>

/* With only the size set, every byte reads as 0xa5. */
struct bytes {
	uint64_t size;
	struct sparse_page *pages;
	uint8_t *flat; /* If set, the contents lie here instead. Not owned. */
};

/* The pattern repeats every four bytes, aligned, low byte first. */
void bytes_fill(struct bytes *bytes, uint64_t offset, uint32_t pattern,
		uint64_t size);

void bytes_copy(struct bytes *to, uint64_t to_offset, const struct bytes *from,
		uint64_t from_offset, uint64_t size);

/* Moves what was written to `flat`, which holds the contents from now on. */
void bytes_flatten(struct bytes *bytes, uint8_t *flat);

/* Makes sparse contents fresh again, and frees what they took. */
void bytes_forget(struct bytes *bytes);
