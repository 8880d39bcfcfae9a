#include "cli/trace/trace.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "cli/util/cli.h"

bool
trace_fail(struct trace_error *error, uint64_t line, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	error->line = line;
	return false;
}

bool
trace_load(FILE *file, unsigned char **bytes, size_t *size_bytes,
	   struct trace_error *error)
{
	*bytes = NULL;
	*size_bytes = 0;
	for (size_t capacity = 4 * KIB; capacity <= TRACE_MAX_LOADED_BYTES;
	     capacity *= 2) {
		*bytes = cli_resize(*bytes, capacity, 1);
		*size_bytes += fread(*bytes + *size_bytes, 1,
				     capacity - *size_bytes, file);
		if (ferror(file))
			return trace_fail(error, 0, "cannot read: %s",
					  strerror(errno));
		if (*size_bytes < capacity) {
			/* Slack would hide an overrun from ASan. */
			*bytes = cli_resize(*bytes, max_u64(*size_bytes, 1), 1);
			return true;
		}
	}
	return trace_fail(error, 0, "this file is over the limit of 2 GiB");
}

uint64_t
trace_card_peak_bytes(const struct trace_totals *totals)
{
	uint64_t peak_bytes = 0;
	for (uint32_t device = 0; device < totals->devices; device++)
		peak_bytes = max_u64(peak_bytes,
				     totals->device_peak_live_bytes[device]);
	return peak_bytes;
}

void
trace_destroy(struct trace *trace)
{
	free(trace->events);
	*trace = (struct trace){0};
}
