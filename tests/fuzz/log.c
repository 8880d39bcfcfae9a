/* Any file is a log that can be reported, or is refused with a reason. */
#include <stdlib.h>

#include "readers.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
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
