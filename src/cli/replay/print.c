#include "cli/replay/print.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"
#include "cli/util/format.h"
#include "cli/util/table.h"
#include "cli/util/text.h"

const char *const replay_calls_names[] = {"malloc", "async", NULL};

static const struct {
	const char *name; /* In JSON. */
	const char *text;
} outcomes[] = {
	[PLAY_COMPLETED] = {"completed", "fits, data intact"},
	[PLAY_OUT_OF_MEMORY] = {"out_of_memory",
				"out of memory, data intact until then"},
	[PLAY_CORRUPTED] = {"corrupted", "DATA CORRUPTED"},
	[PLAY_UNAVAILABLE] = {"unavailable", "not played"},
	[PLAY_CUDA_ERROR] = {"cuda_error", "stopped by a CUDA error"},
	[PLAY_CRASHED] = {"crashed", "crashed"},
};

static double
over_peak_percent(const struct replay_report *report, uint64_t size_bytes)
{
	uint64_t peak_bytes = trace_card_peak_bytes(report->totals);
	return percent_of(sub_saturating(size_bytes, peak_bytes), peak_bytes);
}

static void
print_pool_text(uint32_t device, const struct vrampool_stats *stats)
{
	printf("Device %-8" PRIu32
	       " peak held %s under a cap of %s, %.1f%% pool hits,\n"
	       "                peak fragmentation index %.1f\n",
	       device, units_bytes(stats->peak_held_bytes).text,
	       units_bytes(stats->cap_bytes).text,
	       percent_of(stats->pool_hits, stats->allocations),
	       stats->peak_fragmentation_percent);
}

static void
print_search_text(const struct replay_report *report)
{
	printf("Smallest %-6s ",
	       report->search == REPLAY_FIND_CARD ? "card" : "limit");
	if (report->smallest_bytes)
		printf("%" PRIu64 " MiB, %.2f%% over peak live bytes",
		       report->smallest_bytes / MIB,
		       over_peak_percent(report, report->smallest_bytes));
	else
		printf("none found");
	printf(" (%s%u tried)\n", report->result.simulated ? "simulated, " : "",
	       report->attempts);
}

static void
print_trace_name(const struct replay_report *report)
{
	char name[PATH_MAX];
	text_clean(name, sizeof(name), report->trace_name);
	printf("Trace           %s\n", name);
}

void
replay_print_text(const struct replay_report *report)
{
	const struct play_result *result = &report->result;
	const struct trace_totals *totals = report->totals;

	print_trace_name(report);
	printf("Played          %" PRIu32 " of %" PRIu32
	       " events by %s, on a %s GPU\n",
	       result->events_played, totals->events,
	       report->calls == PLAY_ASYNC ? "cudaMallocAsync" : "cudaMalloc",
	       result->simulated ? "simulated" : "real");
	printf("Peak live       %s (%" PRIu64 " bytes)\n",
	       units_bytes(totals->peak_live_bytes).text,
	       totals->peak_live_bytes);
	for (uint32_t device = 0; device < totals->devices; device++) {
		if (result->devices[device].pooled)
			print_pool_text(device, &result->devices[device].stats);
	}
	if (result->modelled_ns)
		printf("Driver time     %.1f ms (modelled, not measured)\n",
		       (double)result->modelled_ns / 1e6);
	printf("Result          %s\n", outcomes[result->outcome].text);
	if (report->search != REPLAY_ONCE)
		print_search_text(report);
}

/* A path may hold any bytes, and JSON only Unicode. */
static void
print_string(const char *text)
{
	putchar('"');
	for (const unsigned char *at = (const unsigned char *)text; *at;) {
		int length = text_character_length(at);
		if (length == 0)
			fputs("\\ufffd", stdout);
		else if (*at < ' ' || *at == '"' || *at == '\\')
			printf("\\u%04x", *at);
		else
			fwrite(at, 1, (size_t)length, stdout);
		at += length ? length : 1;
	}
	putchar('"');
}

/* Each of these prints a member that is not its object's first. */
static void
print_count(const char *name, uint64_t value)
{
	printf(",\"%s\":%" PRIu64, name, value);
}

static void
print_decimal(const char *name, double value)
{
	printf(",\"%s\":%.3f", name, value);
}

static void
print_null(const char *name)
{
	printf(",\"%s\":null", name);
}

static void
print_truth(const char *name, bool known, bool value)
{
	printf(",\"%s\":%s", name, !known ? "null" : value ? "true" : "false");
}

static void
print_pool_json(const struct vrampool_stats *stats)
{
	printf(",\"pool\":{\"total_bytes\":%" PRIu64, stats->total_bytes);
	print_count("cap_bytes", stats->cap_bytes);
	print_count("live_bytes", stats->live_bytes);
	print_count("peak_live_bytes", stats->peak_live_bytes);
	print_count("held_bytes", stats->held_bytes);
	print_count("peak_held_bytes", stats->peak_held_bytes);
	print_count("pool_free_bytes", stats->pool_free_bytes);
	print_count("largest_free_bytes", stats->largest_free_bytes);
	print_count("stranded_bytes", stats->stranded_bytes);
	print_decimal("fragmentation_percent", stats->fragmentation_percent);
	print_decimal("peak_fragmentation_percent",
		      stats->peak_fragmentation_percent);
	print_count("allocations", stats->allocations);
	print_count("frees", stats->frees);
	print_count("pool_hits", stats->pool_hits);
	print_count("refusals", stats->refusals);
	print_count("defrag_passes", stats->defrag_passes);
	putchar('}');
}

static void
print_devices_json(const struct replay_report *report)
{
	printf(",\"devices\":[");
	for (uint32_t device = 0; device < report->totals->devices; device++) {
		printf("%s{\"device\":%" PRIu32, device ? "," : "", device);
		print_count("peak_live_bytes",
			    report->totals->device_peak_live_bytes[device]);
		if (report->result.devices[device].pooled)
			print_pool_json(&report->result.devices[device].stats);
		else
			print_null("pool");
		putchar('}');
	}
	putchar(']');
}

static void
print_search_json(const struct replay_report *report)
{
	printf(",\"search\":{\"target\":\"%s\"",
	       report->search == REPLAY_FIND_CARD ? "card" : "limit");
	print_count("attempts", report->attempts);
	if (report->smallest_bytes) {
		print_count("smallest_bytes", report->smallest_bytes);
		print_decimal(
			"over_peak_percent",
			over_peak_percent(report, report->smallest_bytes));
	} else {
		print_null("smallest_bytes");
		print_null("over_peak_percent");
	}
	putchar('}');
}

static void
print_failure_json(const struct play_result *result)
{
	printf(",\"failure\":{\"message\":");
	print_string(result->message);
	if (result->line)
		print_count("line", result->line);
	else
		print_null("line");
	putchar('}');
}

void
replay_print_json(const struct replay_report *report)
{
	const struct play_result *result = &report->result;
	bool completed = result->outcome == PLAY_COMPLETED;
	bool intact = completed || result->outcome == PLAY_OUT_OF_MEMORY;

	printf("{\"schema\":1,\"type\":\"replay\",\"trace\":");
	print_string(report->trace_name);
	printf(",\"calls\":\"%s\",\"outcome\":\"%s\"",
	       replay_calls_names[report->calls],
	       outcomes[result->outcome].name);
	print_truth("fits", intact, completed);
	print_truth("data_intact", intact || result->outcome == PLAY_CORRUPTED,
		    intact);
	print_count("events", report->totals->events);
	print_count("events_played", result->events_played);
	print_count("allocations", report->totals->blocks);
	print_count("peak_live_bytes", report->totals->peak_live_bytes);
	print_truth("simulated", true, result->simulated);
	if (result->modelled_ns)
		print_decimal("modelled_driver_ms",
			      (double)result->modelled_ns / 1e6);
	else
		print_null("modelled_driver_ms");
	print_devices_json(report);
	if (report->search != REPLAY_ONCE)
		print_search_json(report);
	else
		print_null("search");
	if (!completed)
		print_failure_json(result);
	else
		print_null("failure");
	puts("}");
}

static void
add_card(struct table *table, const struct replay_report *report,
	 uint64_t card_bytes)
{
	if (!card_bytes) {
		table_add(table, "none found");
		table_add(table, "-");
		return;
	}
	table_add(table, "%" PRIu64 " MiB", card_bytes / MIB);
	table_add(table, "%.2f%%", over_peak_percent(report, card_bytes));
}

void
replay_print_modes_text(const struct replay_report *report,
			const struct replay_mode *modes, size_t count)
{
	static const char *const headings[] = {"GROWTH_MODE", "CALLS",
					       ">SMALLEST CARD",
					       ">OVER PEAK LIVE", NULL};
	struct table table = {.headings = headings};

	print_trace_name(report);
	printf("Peak live       %s\n",
	       SIZE(trace_card_peak_bytes(report->totals)));
	if (report->is_snapshot)
		printf("As recorded     PyTorch's own cache held %" PRIu64
		       " MiB, %.2f%% over peak live\n",
		       report->recorded_bytes / MIB,
		       over_peak_percent(report, report->recorded_bytes));
	for (size_t i = 0; i < count; i++) {
		table_add(&table, "%s", modes[i].growth_mode);
		table_add(&table, "%s",
			  modes[i].calls == PLAY_ASYNC
				  ? "stream-ordered (takeover)"
				  : "cudaMalloc");
		add_card(&table, report, modes[i].card_bytes);
	}
	putchar('\n');
	table_finish(&table, stdout, "");
	puts("\nThese cards are simulated. A real one also needs room for its CUDA context.\nA mode with a floor is capped at 90% of the card, unless a cap is set.");
}

void
replay_print_modes_json(const struct replay_report *report,
			const struct replay_mode *modes, size_t count)
{
	printf("{\"schema\":1,\"type\":\"what_if\",\"trace\":");
	print_string(report->trace_name);
	print_truth("simulated", true, true);
	print_count("peak_live_bytes", trace_card_peak_bytes(report->totals));
	if (report->is_snapshot)
		print_count("recorded_peak_held_bytes", report->recorded_bytes);
	else
		print_null("recorded_peak_held_bytes");
	printf(",\"modes\":[");
	for (size_t i = 0; i < count; i++) {
		printf("%s{\"growth_mode\":\"%s\",\"calls\":\"%s\"",
		       i ? "," : "", modes[i].growth_mode,
		       replay_calls_names[modes[i].calls]);
		if (modes[i].card_bytes) {
			print_count("smallest_bytes", modes[i].card_bytes);
			print_decimal(
				"over_peak_percent",
				over_peak_percent(report, modes[i].card_bytes));
		} else {
			print_null("smallest_bytes");
			print_null("over_peak_percent");
		}
		putchar('}');
	}
	puts("]}");
}
