#include "cli/replay/print.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"
#include "cli/util/format.h"
#include "cli/util/json.h"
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

double
replay_over_peak_percent(const struct replay_report *report,
			 uint64_t size_bytes)
{
	uint64_t peak_bytes = trace_card_peak_bytes(&report->trace->totals);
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
		       replay_over_peak_percent(report,
						report->smallest_bytes));
	else
		printf("none found");
	printf(" (%s%u tried)\n", report->result.simulated ? "simulated, " : "",
	       report->attempts);
}

void
replay_print_trace_name(const struct replay_report *report)
{
	char name[PATH_MAX];
	text_clean(name, sizeof(name), report->trace_name);
	printf("Trace           %s\n", name);
}

void
replay_print_text(const struct replay_report *report)
{
	const struct play_result *result = &report->result;
	const struct trace_totals *totals = &report->trace->totals;

	replay_print_trace_name(report);
	printf("Played          %" PRIu32 " of %" PRIu32
	       " events by %s, on a %s GPU\n",
	       result->events_played, totals->events,
	       report->calls == PLAY_ASYNC ? "cudaMallocAsync" : "cudaMalloc",
	       result->simulated ? "simulated" : "real");
	if (report->is_takeover)
		puts("Mode            takeover; --what-if compares it with the others");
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

struct json
replay_begin_json(const char *type, const struct replay_report *report)
{
	struct json root = json_begin();
	json_add_count(root, "schema", 1);
	json_add_string(root, "type", type);
	json_add_string(root, "trace", report->trace_name);
	return root;
}

static void
add_pool(struct json pool, const struct vrampool_stats *stats)
{
	json_add_count(pool, "total_bytes", stats->total_bytes);
	json_add_count(pool, "cap_bytes", stats->cap_bytes);
	json_add_count(pool, "live_bytes", stats->live_bytes);
	json_add_count(pool, "peak_live_bytes", stats->peak_live_bytes);
	json_add_count(pool, "held_bytes", stats->held_bytes);
	json_add_count(pool, "peak_held_bytes", stats->peak_held_bytes);
	json_add_count(pool, "pool_free_bytes", stats->pool_free_bytes);
	json_add_count(pool, "largest_free_bytes", stats->largest_free_bytes);
	json_add_count(pool, "stranded_bytes", stats->stranded_bytes);
	json_add_decimal(pool, "fragmentation_percent",
			 stats->fragmentation_percent);
	json_add_decimal(pool, "peak_fragmentation_percent",
			 stats->peak_fragmentation_percent);
	json_add_count(pool, "allocations", stats->allocations);
	json_add_count(pool, "frees", stats->frees);
	json_add_count(pool, "pool_hits", stats->pool_hits);
	json_add_count(pool, "refusals", stats->refusals);
	json_add_count(pool, "defrag_passes", stats->defrag_passes);
}

static void
add_devices(struct json list, const struct replay_report *report)
{
	for (uint32_t device = 0; device < report->trace->totals.devices;
	     device++) {
		struct json item = json_add_object(list, NULL);
		json_add_count(item, "device", device);
		json_add_count(
			item, "peak_live_bytes",
			report->trace->totals.device_peak_live_bytes[device]);
		if (report->result.devices[device].pooled)
			add_pool(json_add_object(item, "pool"),
				 &report->result.devices[device].stats);
		else
			json_add_null(item, "pool");
	}
}

void
replay_add_smallest(struct json object, const struct replay_report *report,
		    uint64_t size_bytes)
{
	json_add_count_if(object, "smallest_bytes", size_bytes, size_bytes > 0);
	json_add_decimal_if(object, "over_peak_percent",
			    replay_over_peak_percent(report, size_bytes),
			    size_bytes > 0);
}

static void
add_search(struct json search, const struct replay_report *report)
{
	json_add_string(search, "target",
			report->search == REPLAY_FIND_CARD ? "card" : "limit");
	json_add_count(search, "attempts", report->attempts);
	replay_add_smallest(search, report, report->smallest_bytes);
}

static void
add_failure(struct json failure, const struct play_result *result)
{
	json_add_string(failure, "message", result->message);
	json_add_count_if(failure, "line", result->line, result->line > 0);
}

void
replay_print_json(const struct replay_report *report)
{
	const struct play_result *result = &report->result;
	bool completed = result->outcome == PLAY_COMPLETED;
	bool intact = completed || result->outcome == PLAY_OUT_OF_MEMORY;
	struct json root = replay_begin_json("replay", report);

	json_add_string(root, "calls", replay_calls_names[report->calls]);
	json_add_string(root, "outcome", outcomes[result->outcome].name);
	json_add_bool_if(root, "fits", completed, intact);
	json_add_bool_if(root, "data_intact", intact,
			 intact || result->outcome == PLAY_CORRUPTED);
	json_add_count(root, "events", report->trace->totals.events);
	json_add_count(root, "events_played", result->events_played);
	json_add_count(root, "allocations", report->trace->totals.blocks);
	json_add_count(root, "peak_live_bytes",
		       report->trace->totals.peak_live_bytes);
	json_add_bool(root, "simulated", result->simulated);
	json_add_decimal_if(root, "modelled_driver_ms",
			    (double)result->modelled_ns / 1e6,
			    result->modelled_ns > 0);
	add_devices(json_add_list(root, "devices"), report);
	if (report->search != REPLAY_ONCE)
		add_search(json_add_object(root, "search"), report);
	else
		json_add_null(root, "search");
	if (!completed)
		add_failure(json_add_object(root, "failure"), result);
	else
		json_add_null(root, "failure");
	unseen_add_json(&report->unseen, root);
	json_print(root, JSON_ONE_LINE);
}
