#include "cli/monitor/top_json.h"

#include <stdlib.h>

#include "cli/logs/sleep_print.h"
#include "cli/logs/tensor_use.h"

#define TOP_SCHEMA 1

static void
add_row(struct json row, const struct process_device *device)
{
	const struct process *process = device->process;
	const struct origin *origin = &process->origin;
	const struct device_stats *stats = &device->stats;
	struct tensor_use use = tensor_use_of(stats);
	bool is_seen = use.is_seen || stats->framework_count == 0;

	json_add_string_or_null(row, "host", origin->host);
	json_add_count(row, "pid", origin->pid);
	json_add_count_if(row, "rank", (uint64_t)origin->rank,
			  origin->rank >= 0);
	json_add_count_if(row, "uid", (uint64_t)process->user,
			  process->user >= 0);
	json_add_string_or_null(row, "command", origin->command);
	json_add_string(row, "state", ending_names[process->ending]);
	json_add_count(row, "device", stats->device);
	json_add_string_or_null(row, "uuid", stats->uuid);
	json_add_count(row, "total_bytes", stats->total_bytes);
	json_add_count(row, "cap_bytes", stats->cap_bytes);
	json_add_count(row, "live_bytes", stats->now.live_bytes);
	json_add_count(row, "held_bytes", stats->now.held_bytes);
	json_add_count(row, "peak_live_bytes", stats->peak_live_bytes);
	json_add_count_if(row, "tensor_bytes", use.tensor_bytes, use.is_seen);
	json_add_count_if(row, "peak_tensor_bytes", use.peak_tensor_bytes,
			  use.is_seen);
	json_add_count_if(row, "cache_bytes",
			  use.cached_bytes + stats->now.pool_free_bytes,
			  is_seen && device->has_details);
	json_add_count_if(row, "releasable_bytes", stats->releasable_bytes,
			  is_seen && stats->has_activity);
	json_add_count(row, "refusals", stats->refusals);
	json_add_decimal_if(row, "idle_seconds", stats->idle_seconds,
			    stats->has_activity &&
				    process->ending == ENDING_RUNNING);
	sleep_add_json(row, device);
}

void
top_print_json(FILE *out, const struct process_device **all, size_t count)
{
	struct json root = json_begin();
	json_add_count(root, "schema", TOP_SCHEMA);
	json_add_string(root, "type", "top");
	json_add_string(root, "version", VRAMPOOL_VERSION);
	struct json rows = json_add_list(root, "rows");
	for (size_t i = 0; i < count; i++)
		add_row(json_add_object(rows, NULL), all[i]);
	char *text = json_finish(root, JSON_ONE_LINE);
	fprintf(out, "%s\n", text);
	free(text);
}
