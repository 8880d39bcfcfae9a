/* A file of any format, gzipped or not, can be played or is refused. */
#include "cli/trace/read_any.h"
#include "readers.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = open_input(data, size);
	struct trace trace;
	struct trace_error error = {0};

	bool is_read = trace_read_any(fileno(file), &trace, &error);
	check_and_destroy_trace(is_read, &trace, &error);
	fclose(file);
	return 0;
}
