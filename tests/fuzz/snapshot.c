/* Any pickle is a trace that can be played, or is refused with a reason. */
#include "cli/trace/read_snapshot.h"
#include "readers.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = open_input(data, size);
	struct trace trace;
	struct trace_error error = {0};
	struct pickle pickle;

	bool is_read = pickle_read(file, &pickle, &error) &&
		       trace_read_snapshot(&pickle, &trace, &error);
	pickle_destroy(&pickle);
	check_and_destroy_trace(is_read, &trace, &error);
	fclose(file);
	return 0;
}
