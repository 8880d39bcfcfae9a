#include "bytes.h"

#include <stdlib.h>
#include <string.h>

#include "base.h"

#define FRESH_PATTERN UINT32_C(0xa5a5a5a5)
#define CHUNK_BYTES UINT64_C(8192)
#define PAGE_CHUNKS (PAGE_BYTES / CHUNK_BYTES)

/* Whatever has no chunk reads as the pattern, so large fills are free. */
struct sparse_page {
	uint8_t **chunks;
	uint32_t pattern_change; /* The pattern, XOR FRESH_PATTERN. */
};

/* How much of `size` lies before the next multiple of `unit`. */
static uint64_t
span(uint64_t offset, uint64_t size, uint64_t unit)
{
	return smaller(size, unit - offset % unit);
}

static void
paint(uint8_t *to, uint64_t size, uint32_t pattern, uint64_t phase)
{
	uint64_t done = smaller(size, sizeof(pattern));
	for (uint64_t i = 0; i < done; i++)
		to[i] = (uint8_t)(pattern >>
				  8 * ((phase + i) % sizeof(pattern)));
	for (; done < size; done *= 2)
		memcpy(to + done, to, smaller(done, size - done));
}

static const struct sparse_page *
page_to_read(const struct bytes *bytes, uint64_t offset)
{
	static const struct sparse_page fresh;
	return bytes->pages ? &bytes->pages[offset / PAGE_BYTES] : &fresh;
}

static uint64_t
page_count(const struct bytes *bytes)
{
	return round_up(bytes->size, PAGE_BYTES) / PAGE_BYTES;
}

static struct sparse_page *
page_to_write(struct bytes *bytes, uint64_t offset)
{
	if (!bytes->pages)
		bytes->pages = must_calloc(page_count(bytes),
					   sizeof(struct sparse_page));
	return &bytes->pages[offset / PAGE_BYTES];
}

static uint32_t
pattern_of(const struct sparse_page *page)
{
	return page->pattern_change ^ FRESH_PATTERN;
}

/* The byte at `offset`, with the rest of its chunk behind it. */
static uint8_t *
place_to_write(struct bytes *bytes, uint64_t offset)
{
	struct sparse_page *page = page_to_write(bytes, offset);
	if (!page->chunks)
		page->chunks = must_calloc(PAGE_CHUNKS, sizeof(uint8_t *));
	uint8_t **chunk = &page->chunks[offset / CHUNK_BYTES % PAGE_CHUNKS];
	if (!*chunk) {
		*chunk = must_realloc(NULL, CHUNK_BYTES, 1);
		paint(*chunk, CHUNK_BYTES, pattern_of(page), 0);
	}
	return *chunk + offset % CHUNK_BYTES;
}

static const uint8_t *
chunk_at(const struct sparse_page *page, uint64_t offset)
{
	return page->chunks ? page->chunks[offset / CHUNK_BYTES % PAGE_CHUNKS]
			    : NULL;
}

static void
drop_chunks(struct sparse_page *page)
{
	for (size_t i = 0; page->chunks && i < PAGE_CHUNKS; i++) {
		if (page->chunks[i])
			free(page->chunks[i]);
	}
	free(page->chunks);
	page->chunks = NULL;
}

static void
read_sparse(const struct bytes *bytes, uint64_t offset, uint8_t *to,
	    uint64_t size)
{
	for (uint64_t done = 0, step; done < size; done += step) {
		uint64_t at = offset + done;
		step = span(at, size - done, CHUNK_BYTES);
		const struct sparse_page *page = page_to_read(bytes, at);
		const uint8_t *chunk = chunk_at(page, at);
		if (chunk)
			memcpy(to + done, chunk + at % CHUNK_BYTES, step);
		else
			paint(to + done, step, pattern_of(page), at);
	}
}

static void
write_bytes(struct bytes *bytes, uint64_t offset, const uint8_t *from,
	    uint64_t size)
{
	if (bytes->flat) {
		memmove(bytes->flat + offset, from, size);
		return;
	}
	for (uint64_t done = 0, step; done < size; done += step) {
		step = span(offset + done, size - done, CHUNK_BYTES);
		memcpy(place_to_write(bytes, offset + done), from + done, step);
	}
}

/* The host or another process may be using such a word as a signal. */
static _Atomic uint32_t *
lone_word(const struct bytes *bytes, uint64_t offset, uint64_t size)
{
	uintptr_t address = (uintptr_t)bytes->flat + offset;
	return bytes->flat && size == sizeof(uint32_t) && address % size == 0
		       ? (_Atomic uint32_t *)address
		       : NULL;
}

void
bytes_fill(struct bytes *bytes, uint64_t offset, uint32_t pattern,
	   uint64_t size)
{
	_Atomic uint32_t *word = lone_word(bytes, offset, size);
	if (word) {
		*word = pattern;
		return;
	}
	if (bytes->flat) {
		uint8_t *to = bytes->flat + offset;
		paint(to, size, pattern, (uintptr_t)to);
		return;
	}
	for (uint64_t done = 0, step; done < size; done += step) {
		uint64_t at = offset + done;
		step = span(at, size - done, PAGE_BYTES);
		if (step == PAGE_BYTES) {
			struct sparse_page *page = page_to_write(bytes, at);
			drop_chunks(page);
			page->pattern_change = pattern ^ FRESH_PATTERN;
		} else {
			step = span(at, step, CHUNK_BYTES);
			paint(place_to_write(bytes, at), step, pattern, at);
		}
	}
}

void
bytes_copy(struct bytes *to, uint64_t to_offset, const struct bytes *from,
	   uint64_t from_offset, uint64_t size)
{
	_Atomic uint32_t *word = lone_word(from, from_offset, size);
	if (word) {
		uint32_t value = *word;
		write_bytes(to, to_offset, (const uint8_t *)&value, size);
		return;
	}
	if (from->flat) {
		write_bytes(to, to_offset, from->flat + from_offset, size);
		return;
	}
	if (to->flat) {
		read_sparse(from, from_offset, to->flat + to_offset, size);
		return;
	}
	bool in_phase = (to_offset - from_offset) % sizeof(uint32_t) == 0;
	for (uint64_t done = 0, step; done < size; done += step) {
		uint64_t at = from_offset + done;
		const struct sparse_page *page = page_to_read(from, at);
		if (!page->chunks && in_phase) {
			step = span(at, size - done, PAGE_BYTES);
			bytes_fill(to, to_offset + done, pattern_of(page),
				   step);
		} else {
			/* The driver's lock guards it. A stack may be small. */
			static uint8_t buffer[CHUNK_BYTES];
			step = span(at, size - done, CHUNK_BYTES);
			read_sparse(from, at, buffer, step);
			write_bytes(to, to_offset + done, buffer, step);
		}
	}
}

void
bytes_flatten(struct bytes *bytes, uint8_t *flat)
{
	for (uint64_t at = 0; bytes->pages && at < bytes->size;
	     at += CHUNK_BYTES) {
		const struct sparse_page *page = page_to_read(bytes, at);
		if (page->pattern_change || page->chunks)
			read_sparse(bytes, at, flat + at, CHUNK_BYTES);
	}
	bytes_forget(bytes);
	bytes->flat = flat;
}

void
bytes_forget(struct bytes *bytes)
{
	if (!bytes->pages)
		return;
	for (uint64_t i = page_count(bytes); i-- > 0;)
		drop_chunks(&bytes->pages[i]);
	free(bytes->pages);
	bytes->pages = NULL;
}
