/* name_hash.h: the 64-bit FNV-1a hash by which processes compare names. */
#pragma once

#include <stdint.h>

#define NAME_HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t
name_hash_number(uint64_t hash, uint64_t number)
{
	return (hash ^ number) * UINT64_C(0x100000001b3);
}

static inline uint64_t
name_hash_text(uint64_t hash, const char *text)
{
	for (; *text; text++)
		hash = name_hash_number(hash, (unsigned char)*text);
	return hash;
}

/* For one who keeps only some of the bits. */
static inline uint64_t
name_hash_mix(uint64_t hash)
{
	hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}
