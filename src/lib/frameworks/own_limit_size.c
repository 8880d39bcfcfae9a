#include "frameworks/own_limit_size.h"

#include <locale.h>
#include <stdlib.h>

#include "base/message.h"

#define JAX_DEFAULT_FRACTION "0.75"

/* What TensorFlow leaves free by default. It depends on the card. */
static const uint64_t tensorflow_reserves_mib[] = {225, 500, 1050, 1536, 1800};

static bool
is_whole_percentage(uint64_t bytes, uint64_t total_bytes)
{
	uint64_t percent = (bytes * 100 + total_bytes / 2) / total_bytes;
	uint64_t share_bytes = total_bytes * percent / 100;
	return max_u64(bytes, share_bytes) - min_u64(bytes, share_bytes) <= 1;
}

/*
 * Where the job sets no limit, the threshold is the free memory less a reserve.
 * That would only tie the job to what was free at its start. A figure that may
 * as well be the job's fraction is taken for one.
 */
static bool
is_tensorflows_default(const struct device *device, uint64_t threshold_bytes)
{
	size_t count = sizeof(tensorflow_reserves_mib) /
		       sizeof(*tensorflow_reserves_mib);
	for (size_t i = 0; i < count; i++)
		if (threshold_bytes + tensorflow_reserves_mib[i] * MIB ==
		    device->reported_free_bytes)
			return !is_whole_percentage(threshold_bytes,
						    device->budget.cap_bytes);
	return false;
}

/* parse_fraction() reads our settings, and takes no exponent and nothing
 * over 1. */
static bool
read_python_float(const char *text, float *number)
{
	locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
	if (!plain)
		return false;
	char *end;
	*number = (float)strtod_l(text, &end, plain);
	freelocale(plain);
	while (*end == ' ' || (*end >= '\t' && *end <= '\r'))
		end++;
	return !*end;
}

uint64_t
own_limit_size_of_fraction(const struct device *device, const char *text)
{
	/* JAX passes it on in single precision. */
	float fraction;
	if (!read_python_float(text, &fraction) || !(fraction >= 0)) {
		WARN_ONCE(
			"JAX's own memory limit does not hold, because vrampool cannot read its fraction \"%s\"",
			text);
		return OWN_LIMIT_NONE;
	}
	return fraction >= 1 ? OWN_LIMIT_NONE
			     : (uint64_t)((double)device->budget.cap_bytes *
					  fraction);
}

static const char *
jax_fraction(void)
{
	const char *text = getenv("XLA_CLIENT_MEM_FRACTION");
	if (!text || !*text)
		text = getenv("XLA_PYTHON_CLIENT_MEM_FRACTION");
	return text && *text ? text : JAX_DEFAULT_FRACTION;
}

uint64_t
own_limit_size_bytes(const struct device *device, enum framework framework,
		     uint64_t threshold_bytes)
{
	if (framework == FRAMEWORK_TENSORFLOW)
		return is_tensorflows_default(device, threshold_bytes)
			       ? OWN_LIMIT_NONE
			       : threshold_bytes;
	/* JAX's threshold is its limit if it preallocates, and otherwise 0. */
	return threshold_bytes > 0
		       ? threshold_bytes
		       : own_limit_size_of_fraction(device, jax_fraction());
}
