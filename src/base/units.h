/* units.h: byte arithmetic, and sizes for people to read. */
#pragma once

#include <stdint.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

struct units_text {
	char text[24];
};

/* "512 B", "64.0 MiB" or "1.50 GiB", whatever the locale. */
struct units_text units_bytes(uint64_t bytes);

/* "96.9", whatever the locale. `value` must not be negative. */
struct units_text units_decimal(double value, int places);

/* "12.5 s", "3.2 min" or "1.5 h", whatever the locale. */
struct units_text units_duration(double seconds);

/* `unit` is a power of two. */
static inline uint64_t
round_down(uint64_t value, uint64_t unit)
{
	return value & ~(unit - 1);
}

static inline uint64_t
round_up(uint64_t value, uint64_t unit)
{
	return round_down(value + unit - 1, unit);
}

static inline uint64_t
min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t
max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* How far `a` exceeds `b`, or 0. */
static inline uint64_t
sub_saturating(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}
