#include "reduce.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct reduction {
	struct reduction *next;
	const struct communicator *communicator;
	enum nccl_type type;
	enum nccl_operation operation;
	size_t count;
};

static const struct format {
	size_t size;
	bool is_signed;
	int fraction_bits; /* 0 for an integer. */
} formats[] = {
	[NCCL_INT8] = {1, true, 0},     [NCCL_UINT8] = {1, false, 0},
	[NCCL_INT32] = {4, true, 0},    [NCCL_UINT32] = {4, false, 0},
	[NCCL_INT64] = {8, true, 0},    [NCCL_UINT64] = {8, false, 0},
	[NCCL_FLOAT16] = {2, true, 10}, [NCCL_FLOAT32] = {4, true, 23},
	[NCCL_FLOAT64] = {8, true, 52}, [NCCL_BFLOAT16] = {2, true, 7},
};

/* An element's bits are in the low bytes. Both processors are little-endian. */
union element {
	uint64_t bits;
	float narrow;
	double wide;
};

size_t
type_size(enum nccl_type type)
{
	return (size_t)type < LENGTH(formats) ? formats[type].size : 0;
}

/* C has no portable type for the two formats of 16 bits. */
static double
decode(const struct format *format, union element element)
{
	if (format->size > 2)
		return format->size == sizeof(float) ? element.narrow
						     : element.wide;
	int shift = format->fraction_bits;
	int top = 0x7fff >> shift;
	int exponent = (int)(element.bits >> shift) & top;
	int fraction = (int)element.bits & ((1 << shift) - 1);
	double size = fraction ? NAN : INFINITY;
	if (exponent == 0)
		size = ldexp(fraction, 1 - top / 2 - shift);
	else if (exponent < top)
		size = ldexp(fraction + (1 << shift),
			     exponent - top / 2 - shift);
	return element.bits & 0x8000 ? -size : size;
}

static union element
encode(const struct format *format, double value)
{
	if (format->size > 2)
		return format->size == sizeof(float)
			       ? (union element){.narrow = (float)value}
			       : (union element){.wide = value};
	int shift = format->fraction_bits;
	int top = 0x7fff >> shift;
	uint64_t sign = signbit(value) ? 0x8000 : 0;
	uint64_t infinity = (uint64_t)top << shift;
	if (!isfinite(value))
		return (union element){isnan(value) ? 0x7fff : sign | infinity};

	int lowest = 1 - top / 2;
	int exponent = fabs(value) < ldexp(1, lowest) ? lowest : ilogb(value);
	/* The leading one, and any carry out of it, adds to the exponent. */
	uint64_t bits = ((uint64_t)(exponent - lowest) << shift) +
			(uint64_t)rint(ldexp(fabs(value), shift - exponent));
	return (union element){sign | (bits < infinity ? bits : infinity)};
}

static union element
element_of(const struct reduction *reduction, int rank, size_t index)
{
	union element element = {0};
	size_t size = formats[reduction->type].size;
	memcpy(&element,
	       reduction->communicator->shared->ranks[rank].slot + index * size,
	       size);
	return element;
}

static union element
reduce_reals(const struct reduction *reduction, size_t index)
{
	const struct format *format = &formats[reduction->type];
	int ranks = reduction->communicator->count;
	double total = decode(format, element_of(reduction, 0, index));
	for (int rank = 1; rank < ranks; rank++) {
		double next =
			decode(format, element_of(reduction, rank, index));
		const double results[] = {
			[NCCL_SUM] = total + next,
			[NCCL_PRODUCT] = total * next,
			[NCCL_MAX] = next > total ? next : total,
			[NCCL_MIN] = next < total ? next : total,
			[NCCL_MEAN] = total + next,
		};
		total = results[reduction->operation];
	}
	return encode(format, reduction->operation == NCCL_MEAN ? total / ranks
								: total);
}

static union element
reduce_integers(const struct reduction *reduction, size_t index)
{
	const struct format *format = &formats[reduction->type];
	int ranks = reduction->communicator->count;
	uint64_t mask = UINT64_MAX >> (64 - 8 * format->size);
	/* With the sign bit flipped, signed numbers compare as unsigned do. */
	uint64_t sign = format->is_signed ? mask / 2 + 1 : 0;
	uint64_t total = element_of(reduction, 0, index).bits;
	for (int rank = 1; rank < ranks; rank++) {
		uint64_t next = element_of(reduction, rank, index).bits;
		bool is_larger = (next ^ sign) > (total ^ sign);
		const uint64_t results[] = {
			[NCCL_SUM] = total + next,
			[NCCL_PRODUCT] = total * next,
			[NCCL_MAX] = is_larger ? next : total,
			[NCCL_MIN] = is_larger ? total : next,
			[NCCL_MEAN] = total + next,
		};
		total = results[reduction->operation] & mask;
	}
	if (reduction->operation == NCCL_MEAN)
		total = total & sign ? -((-total & mask) / ranks)
				     : total / ranks;
	return (union element){total};
}

void
reduction_run(void *argument)
{
	const struct reduction *reduction = argument;
	const struct communicator *communicator = reduction->communicator;
	const struct format *format = &formats[reduction->type];
	uint8_t *to = communicator->shared->ranks[communicator->rank].reduced;
	for (size_t i = 0; i < reduction->count; i++) {
		union element result = format->fraction_bits
					       ? reduce_reals(reduction, i)
					       : reduce_integers(reduction, i);
		memcpy(to + i * format->size, &result, format->size);
	}
}

struct reduction *
reduction_find(struct communicator *communicator, enum nccl_type type,
	       enum nccl_operation operation, size_t count)
{
	struct reduction *found = communicator->reductions;
	while (found && (found->type != type || found->operation != operation ||
			 found->count != count))
		found = found->next;
	if (!found && (found = malloc(sizeof(*found)))) {
		*found = (struct reduction){communicator->reductions,
					    communicator, type, operation,
					    count};
		communicator->reductions = found;
	}
	return found;
}

void
reductions_free(struct reduction *list)
{
	while (list) {
		struct reduction *next = list->next;
		free(list);
		list = next;
	}
}
