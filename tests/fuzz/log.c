/* Any file is a log that can be reported, or is refused with a reason. */
#include <stdlib.h>

#include "readers.h"

/* The reader's own buffer is large, which would hide an overrun from ASan. */
static void
parse_in_place(const uint8_t *data, size_t size)
{
	static struct record record;
	size_t used_bytes;
	record_parse(&record, (const char *)data, size, &used_bytes);
	assert(used_bytes <= size);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	parse_in_place(data, size);

	FILE *file = open_input(data, size);
	struct history history = {0};
	char *reason = NULL;

	enum log_verdict verdict =
		log_file_read(&history, fileno(file), "-", &reason);
	assert((verdict == LOG_READ) == !reason);
	assert(verdict != LOG_READ || history.process_count > 0);
	check_and_destroy_history(&history);
	free(reason);
	fclose(file);
	return 0;
}
