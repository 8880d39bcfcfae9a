/*
 * Any state file can be reported, or is refused.
 *
 * A state file is 110 KiB and mostly zeroes, so the input lists only the parts
 * that are not: each is a `struct part` and then its bytes.
 */
#include <stdlib.h>
#include <string.h>

#include "base/state_layout.h"
#include "base/units.h"
#include "cli/logs/state_file.h"
#include "readers.h"

/* One of no length cuts the file off at its offset. */
struct part {
	uint32_t offset;
	uint32_t length;
};

static FILE *
open_state_file(const uint8_t *data, size_t size)
{
	const size_t whole_bytes = sizeof(struct state_file);
	char *bytes = cli_zeroed(whole_bytes, 1);
	size_t kept_bytes = whole_bytes;
	struct part part;

	for (size_t at = 0; size - at >= sizeof(part);) {
		memcpy(&part, data + at, sizeof(part));
		at += sizeof(part);
		size_t offset = part.offset % whole_bytes;
		size_t length = min_u64(
			part.length, min_u64(size - at, whole_bytes - offset));
		memcpy(bytes + offset, data + at, length);
		at += length;
		if (part.length == 0)
			kept_bytes = offset;
	}
	FILE *file = open_input(bytes, kept_bytes);
	free(bytes);
	return file;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = open_state_file(data, size);
	struct history history = {0};
	char *reason = NULL;

	enum log_verdict verdict =
		state_file_read(&history, fileno(file), "-",
				&(struct state_filter){0}, &reason);
	assert((verdict == LOG_READ || verdict == LOG_NOT_OURS) == !reason);
	assert(history.process_count == (verdict == LOG_READ));
	check_and_destroy_history(&history);
	free(reason);
	fclose(file);
	return 0;
}
