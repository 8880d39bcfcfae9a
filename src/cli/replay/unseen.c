#include "cli/replay/unseen.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/util/cli.h"
#include "cli/util/format.h"

#define PLURAL(count) (count), (count) == 1 ? "" : "s"

#define ADD(unseen, name, ...)                                                 \
	((unseen)->notes[(unseen)->count++] = (struct unseen_note){            \
		 .kind = (name), .text = cli_format(__VA_ARGS__)})

static void
add_missing_events(struct unseen *unseen, const struct trace_gaps *gaps)
{
	if (gaps->begins_mid_run)
		ADD(unseen, "earlier_blocks",
		    "this trace begins mid-run, so it lacks the blocks that were live by then");
	if (gaps->lost_events > 0)
		ADD(unseen, "lost_events",
		    "%" PRIu64 " events were lost while this trace was written",
		    gaps->lost_events);
	if (gaps->skipped_frees > 0)
		ADD(unseen, "skipped_frees",
		    "skipped %" PRIu64
		    " free%s of blocks whose allocation is missing",
		    PLURAL(gaps->skipped_frees));
	if (gaps->cut_line) {
		ADD(unseen, "cut_line",
		    "skipped the last line, which is cut off");
		unseen->notes[unseen->count - 1].line = gaps->cut_line;
	}
}

static void
add_late_start(struct unseen *unseen, const struct trace *trace)
{
	const struct trace_gaps *gaps = &trace->gaps;
	const char *cure =
		trace->format == TRACE_SNAPSHOT
			? "call _record_memory_history() before the first tensor, with a max_entries that holds all events"
			: "record the whole job with `vrampool run --trace FILE`";

	if (gaps->earlier_held_bytes > 0)
		ADD(unseen, "earlier_peak",
		    "the history begins mid-run, with %s live and %s held by PyTorch, so an earlier peak is not counted%s; %s",
		    SIZE(gaps->earlier_live_bytes),
		    SIZE(gaps->earlier_held_bytes),
		    gaps->earlier_held_bytes >
				    trace_card_peak_bytes(&trace->totals)
			    ? ", and the job may need as much as was held then"
			    : "",
		    cure);
	else if (gaps->earlier_live_bytes > 0)
		ADD(unseen, "earlier_peak",
		    "the log begins mid-run: it frees %s that it never allocated, which count as live from its start, but not the earlier blocks that it never frees, nor an earlier peak",
		    SIZE(gaps->earlier_live_bytes));
}

static void
add_refusals(struct unseen *unseen, const struct trace_gaps *gaps,
	     enum unseen_use use)
{
	if (gaps->last.count > 0)
		ADD(unseen, "last_refusal",
		    "the job ran out of memory: its last request, for %s, was refused when it needed %s in all; %s",
		    SIZE(gaps->last.size_bytes), SIZE(gaps->last.needed_bytes),
		    use == UNSEEN_FOR_PLAY
			    ? "that request is not played"
			    : "that request is counted, but the job would have gone on, and may need more");
	if (gaps->caught.count > 0)
		ADD(unseen, "caught_refusals",
		    "the job went on after %" PRIu64
		    " refused request%s, which the figures leave out; to be refused nothing it needs at least %s, for a request of %s",
		    PLURAL(gaps->caught.count), SIZE(gaps->caught.needed_bytes),
		    SIZE(gaps->caught.size_bytes));
}

static void
add_cache_limits(struct unseen *unseen, const struct trace *trace)
{
	const struct trace_gaps *gaps = &trace->gaps;

	if (trace->format != TRACE_CSV)
		ADD(unseen, "other_libraries",
		    "this file has only PyTorch's tensors, and not what other libraries such as NCCL allocate; `vrampool run --trace FILE` records both");
	if (trace->format == TRACE_PROFILE)
		ADD(unseen, "block_sizes",
		    "a profiler trace has no streams or private pools, and its sizes are up to 1 MiB over the requested ones, so the stock row is less certain");
	else if (gaps->has_block_sizes)
		ADD(unseen, "block_sizes",
		    "the sizes are those of PyTorch's blocks, up to 1 MiB over the requested ones, so the stock row is less certain");
	if (trace->totals.allocator.is_expandable)
		ADD(unseen, "expandable_segments",
		    "the job used expandable_segments, so the stock row counts the pages under its tensors where they were recorded; elastic needs that setting removed");
	if (gaps->has_unknown_settings)
		ADD(unseen, "allocator_settings",
		    "the job set PYTORCH_ALLOC_CONF or PYTORCH_CUDA_ALLOC_CONF, and the rows %s",
		    trace->format == TRACE_CSV
			    ? "are for the job without that; a snapshot shows its effect"
			    : "follow only its max_split_size_mb, roundup_power2_divisions and expandable_segments");
	if (trace->totals.has_private_pools)
		ADD(unseen, "private_pools",
		    "the job has CUDA graphs or a MemPool, whose segments count in full in every row, so only the stock row is exact and the others may need less; takeover cannot run a MemPool or compiled graphs");
	if (gaps->may_use_mempool)
		ADD(unseen, "mempool",
		    "the job made a MemPool or a graph pool handle, and a MemPool's tensors count here as ordinary ones, which may be too little; a snapshot tells them apart");
	if (gaps->delayed_frees > 0)
		ADD(unseen, "delayed_frees",
		    "%" PRIu64
		    " free%s waited for another stream, and a block counts until its free completed; on a smaller card PyTorch may get it back sooner",
		    PLURAL(gaps->delayed_frees));
}

struct unseen
unseen_of(const struct trace *trace, enum unseen_use use)
{
	struct unseen unseen = {0};

	add_refusals(&unseen, &trace->gaps, use);
	add_late_start(&unseen, trace);
	add_missing_events(&unseen, &trace->gaps);
	if (use == UNSEEN_FOR_WHAT_IF && trace->totals.tensors > 0)
		add_cache_limits(&unseen, trace);
	else if (use == UNSEEN_FOR_WHAT_IF && trace->gaps.is_recorded)
		ADD(&unseen, "no_tensors",
		    "this trace has no PyTorch tensors; if it is of a framework, it holds the segments of its cache, and the job may need far less; for PyTorch, record it again with this release and with only POOL_TRACE set");
	return unseen;
}

void
unseen_warn(const struct unseen *unseen, const char *trace_name)
{
	for (size_t i = 0; i < unseen->count; i++) {
		const struct unseen_note *note = &unseen->notes[i];
		if (note->line)
			cli_say("warning: %s:%" PRIu64 ": %s", trace_name,
				note->line, note->text);
		else
			cli_say("warning: %s: %s", trace_name, note->text);
	}
}

void
unseen_add_json(const struct unseen *unseen, struct json root)
{
	struct json list = json_add_list(root, "unseen");
	for (size_t i = 0; i < unseen->count; i++) {
		struct json item = json_add_object(list, NULL);
		json_add_string(item, "kind", unseen->notes[i].kind);
		json_add_string(item, "message", unseen->notes[i].text);
	}
}

void
unseen_destroy(struct unseen *unseen)
{
	while (unseen->count > 0)
		free(unseen->notes[--unseen->count].text);
}
