/* Any file is either a trace that can be played, or is refused with a reason.
 */
#include <stdlib.h>
#include <string.h>

#include "cli/trace/read_csv.h"
#include "fuzz.h"

static const char *const examples[] = {
	"op,id,bytes,stream\nalloc,1,4096,0\nalloc,2,100,7\nfree,1,4096,0\nalloc,1,9,0\nfree,2,100,3\n",
	"\xef\xbb\xbfop,id,bytes,stream,device,time_us\r\n\"alloc\",5,1048576,0,1,10\r\nfree,5,0,0,1,20\r\n",
};

static const char *const words[] = {
	",",
	"\n",
	"\r",
	"\"",
	"\"\"",
	" ",
	"#",
	"-",
	"0",
	"63",
	"64",
	"0x",
	"1e9",
	"18446744073709551615",
	"18446744073709551616",
	"\nalloc,1,1,1",
	"\nfree,2,0,0",
	"device",
	NULL,
};

/* Each free ends an earlier allocation of its own size, and only once. */
static void
require_playable(const struct trace *trace)
{
	size_t count = trace->totals.events;
	const struct trace_event **live = calloc(count + 1, sizeof(void *));
	REQUIRE(live);
	for (size_t i = 0; i < count; i++) {
		const struct trace_event *event = &trace->events[i];
		REQUIRE(event->block < count &&
			event->device < TRACE_MAX_DEVICES);
		const struct trace_event *birth = live[event->block];
		if (event->op == TRACE_ALLOC)
			REQUIRE(!birth &&
				event->size_bytes <=
					trace->totals.peak_live_bytes);
		else
			REQUIRE(birth &&
				birth->size_bytes == event->size_bytes &&
				birth->device == event->device);
		live[event->block] = event->op == TRACE_ALLOC ? event : NULL;
	}
	free(live);
}

bool
fuzz_once(void)
{
	const char *example = examples[fuzz_below(2)];
	const struct fuzz_input *input =
		fuzz_mutate(example, strlen(example), words);
	char *bytes = fuzz_copy(input);
	FILE *file = fmemopen(bytes, input->length, "r");
	REQUIRE(file);

	struct trace trace;
	struct trace_error error = {0};
	bool is_accepted = trace_read_csv(file, &trace, &error);
	if (is_accepted) {
		require_playable(&trace);
		trace_destroy(&trace);
	} else {
		REQUIRE(*error.message && error.line <= input->length + 1);
	}
	fclose(file);
	free(bytes);
	return is_accepted;
}
