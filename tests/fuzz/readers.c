#include "readers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <yyjson.h>

#include "cli/replay/stock.h"
#include "cli/replay/unseen.h"
#include "cli/report/formats.h"

FILE *
open_input(const void *data, size_t size)
{
	int descriptor = memfd_create("input", MFD_CLOEXEC);
	ssize_t written = pwrite(descriptor, data, size, 0);
	FILE *file = fdopen(descriptor, "r");
	assert(file && written == (ssize_t)size);
	return file;
}

/* Each free ends an earlier allocation of its own size, and only once. */
static void
check_playable(const struct trace *trace)
{
	const struct trace_totals *totals = &trace->totals;
	const struct trace_event **live =
		cli_zeroed(totals->blocks, sizeof(void *));

	assert(totals->events > 0 && totals->devices <= TRACE_MAX_DEVICES);
	for (size_t i = 0; i < totals->events; i++) {
		const struct trace_event *event = &trace->events[i];
		assert(event->block < totals->blocks);
		assert(event->stream < totals->streams);
		assert(event->device < totals->devices);
		const struct trace_event *alloc = live[event->block];
		if (event->op == TRACE_ALLOC)
			assert(!alloc &&
			       event->size_bytes <= totals->peak_live_bytes);
		else
			assert(alloc &&
			       alloc->size_bytes == event->size_bytes &&
			       alloc->device == event->device);
		live[event->block] = event->op == TRACE_ALLOC ? event : NULL;
	}
	free(live);
}

void
check_and_destroy_trace(bool is_read, struct trace *trace,
			const struct trace_error *error)
{
	if (!is_read) {
		assert(*error->message);
		return;
	}
	check_playable(trace);
	trace_grant_last_refusals(trace);
	check_playable(trace);

	struct unseen unseen = unseen_of(trace, UNSEEN_FOR_WHAT_IF);
	unseen_destroy(&unseen);
	if (trace->totals.tensors > 0) {
		struct stock_cards cards = stock_find_cards(trace);
		assert(cards.smallest_bytes <= cards.safe_bytes);
	}
	trace_destroy(trace);
}

/* Text from a file must not be able to steer the terminal. */
static void
check_text(const struct report *report)
{
	char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	assert(out);
	report_write_text(report, out);
	fclose(out);
	for (size_t i = 0; i < length; i++)
		assert((unsigned char)text[i] >= ' ' || text[i] == '\n');
	free(text);
}

/* With its timelines, this is also the data of the HTML page. */
static void
check_json(const struct report *report)
{
	char *text = report_json(report, true);
	yyjson_doc *document = yyjson_read(text, strlen(text), 0);
	assert(document);
	yyjson_doc_free(document);
	free(text);
}

void
check_and_destroy_history(struct history *history)
{
	struct analysis run = analysis_of(history);
	struct thresholds thresholds = {0};
	struct report report = {.run = &run, .thresholds = &thresholds};

	check_text(&report);
	check_json(&report);
	analysis_destroy(&run);
	history_destroy(history);
}
