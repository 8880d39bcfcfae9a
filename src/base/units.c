#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct units_text
units_decimal(double value, int places)
{
	uint64_t scale = 1;
	for (int i = 0; i < places; i++)
		scale *= 10;
	uint64_t scaled = (uint64_t)(value * (double)scale * 2 + 1) / 2;

	struct units_text out;
	if (places == 0)
		snprintf(out.text, sizeof(out.text), "%" PRIu64, scaled);
	else
		snprintf(out.text, sizeof(out.text), "%" PRIu64 ".%0*" PRIu64,
			 scaled / scale, places, scaled % scale);
	return out;
}

struct units_text
units_bytes(uint64_t bytes)
{
	static const char *const names[] = {"B",   "KiB", "MiB", "GiB",
					    "TiB", "PiB", "EiB"};
	double value = (double)bytes;
	int unit = 0;
	for (; value >= 1023.95; unit++)
		value /= 1024;

	struct units_text out = units_decimal(value, unit == 0  ? 0
						     : unit < 3 ? 1
								: 2);
	size_t length = strlen(out.text);
	snprintf(out.text + length, sizeof(out.text) - length, " %s",
		 names[unit]);
	return out;
}

struct units_text
units_duration(double seconds)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = {{"s", 1}, {"min", 60}, {"h", 3600}};
	int unit = (seconds >= 120) + (seconds >= 7200);
	struct units_text out = units_decimal(
		seconds > 0 ? seconds / units[unit].seconds : 0, 1);
	size_t length = strlen(out.text);
	snprintf(out.text + length, sizeof(out.text) - length, " %s",
		 units[unit].name);
	return out;
}
