#include "base/advice_table.h"

#include <stdio.h>
#include <string.h>

#include "base/units.h"

/*
 * A cure spells as NAME=value just the settings that are to be made, so that it
 * can be followed to the letter. tests/support/advice.py does so for each
 * entry.
 */
static const struct entry {
	const char *name;
	const char *cure;
	const char *cost;
} table[ADVICE_COUNT] = {
	[ADVICE_NONE] = {"none", "", ""},
	[ADVICE_PAGE_CACHE] =
		{"page_cache",
		 "{settings}, which lets any tensor use PyTorch's free memory",
		 "a little host time, and GPU time where pages must move"},
	[ADVICE_EXPAND_SEGMENTS] =
		{"expand_segments",
		 "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, since vrampool cannot page this job's cache",
		 "slower first allocations, and some libraries cannot share such memory"},
	[ADVICE_LEAVE_ARENA] =
		{"leave_arena",
		 "{settings}, which makes {who} take memory as its tensors need it, instead of in an arena",
		 "a little host time for each tensor"},
	[ADVICE_EMPTY_CACHE] =
		{"empty_cache",
		 "call {who} before this request, since that cache holds {size} free",
		 "the call waits for the GPU, and the cache must grow again"},
	[ADVICE_MAP_PAGES] =
		{"map_pages",
		 "POOL_BACKING=vmm, which lines scattered free pages up as one block",
		 "a process that opens this job's memory by IPC needs vrampool too"},
	[ADVICE_SMALLER_PAGES] =
		{"smaller_pages",
		 "POOL_VMM_PAGE=2M, since {size} is free in pages that also hold live blocks",
		 "more driver calls while the pool grows"},
	[ADVICE_GROUP_BLOCKS] =
		{"group_blocks",
		 "allocate the long-lived small blocks before the short-lived ones, since {size} is free in pages that also hold live blocks",
		 "a change to the job"},
	[ADVICE_FREE_BEFORE_CAPTURE] =
		{"free_before_capture",
		 "free memory and synchronise before the stream capture begins, since {size} of free memory is out of reach during it",
		 "a change to the job"},

	[ADVICE_RAISE_CAP] =
		{"raise_cap",
		 "raise {who} to what the card has room for, with {settings}; the job needs at least {least}",
		 "less is left for other jobs"},
	[ADVICE_RAISE_PYTORCH_LIMIT] =
		{"raise_pytorch_limit",
		 "raise the job's torch.cuda.set_per_process_memory_fraction() to 1.0, or remove it; the job needs at least {least}",
		 "less is left for other jobs"},
	[ADVICE_RAISE_TENSORFLOW_LIMIT] =
		{"raise_tensorflow_limit",
		 "raise TensorFlow's own limit, which is the job's memory_limit or per_process_gpu_memory_fraction, or remove it; the job needs at least {least}",
		 "less is left for other jobs"},
	[ADVICE_RAISE_JAX_LIMIT] =
		{"raise_jax_limit",
		 "raise JAX's own limit with {settings}; the job needs at least {least}",
		 "less is left for other jobs"},
	[ADVICE_LOWER_CAP] = {"lower_cap",
			      "{settings}, if you want to share the card",
			      "a run that needs more than this one will fail"},

	[ADVICE_RAISE_PRIORITY] =
		{"raise_priority",
		 "POOL_PRIORITY=high, or wait, since {size} of the card is free but kept for a job of higher priority",
		 "that job waits longer for its room"},
	[ADVICE_NEIGHBOUR_RELEASE] =
		{"neighbour_release",
		 "{settings}, for {who}, to give back {size} that is held there but unused",
		 "a floor ends, and a cache must grow again"},
	[ADVICE_NEIGHBOUR_SLEEP] =
		{"neighbour_sleep",
		 "{settings}, for {who}, to move {size} that is idle there to the host, which a job with POOL_SLEEP=auto does unasked unless its priority is higher",
		 "host memory, and a sleeping job's next call waits for room on the card"},
	[ADVICE_NEIGHBOUR_CACHE] =
		{"neighbour_cache",
		 "restart {who}, with {settings}, to release {size} that is held there but unused",
		 "a restart of what is named"},
	[ADVICE_NEIGHBOUR_BUSY] =
		{"neighbour_busy",
		 "stop or wait for {who}, holding {size} of the card, or use another card",
		 "the jobs cannot run side by side"},
	[ADVICE_NEIGHBOUR_UNKNOWN] =
		{"neighbour_unknown",
		 "stop or wait for the processes that hold {size} of the card, which nvidia-smi on the host can name, or use another card",
		 "the jobs cannot run side by side"},
	[ADVICE_LARGER_CARD] =
		{"larger_card",
		 "a smaller batch or a larger card; the job needs at least {least}",
		 "more steps for the same work, or other hardware"},

	[ADVICE_FIX_LINE] =
		{"fix_line",
		 "stop keeping the tensors made at {who} beyond their step, as in a list or a running sum, and keep a number or a copy on the CPU instead; more memory only delays the failure",
		 "a change to the job"},
	[ADVICE_FIND_LINE] =
		{"find_line",
		 "POOL_STACKS=1, which names the Python line whose tensors are kept; more memory only delays the failure",
		 "a little host time for each tensor"},
	[ADVICE_FIX_LEAK] =
		{"fix_leak",
		 "free what {who} allocates at each step and keeps; more memory only delays the failure",
		 "a change to the job"},

	[ADVICE_DEFER_FREES] =
		{"defer_frees",
		 "POOL_FREE=deferred, which lets cudaFree return at once",
		 "the job must not rely on cudaFree to wait for the GPU"},
	[ADVICE_MORE_ROOM] =
		{"more_room",
		 "{size} of room for the job, in its cap and on its card, since {who}",
		 "less is left for other jobs, or other hardware"},

	[ADVICE_LOG_SAMPLES] = {"log_samples", "{settings}, with a JSON log",
				"a few KiB of log for each sample"},
	[ADVICE_KEEP_STATE] =
		{"keep_state",
		 "set POOL_STATE_DIR to the log's folder, and report on that whole folder, which then has the figures of a killed job",
		 "112 KiB there for each process"},
	[ADVICE_END_BY_SIGTERM] =
		{"end_by_sigterm",
		 "look in the scheduler's log or dmesg for a crash, a time limit or a shortage of host memory; to stop a job yourself, send SIGTERM, which leaves a summary",
		 "none"},
};

const char *
advice_name(enum advice_id id)
{
	return table[id].name;
}

static void
append(struct advice *advice, const char *text, size_t length)
{
	size_t used = strlen(advice->text);
	snprintf(advice->text + used, sizeof(advice->text) - used, "%.*s",
		 (int)length, text);
}

static void
append_all(struct advice *advice, const char *text)
{
	append(advice, text, strlen(text));
}

/* A card of the size that is printed must be enough, in whole pages. */
static struct units_text
rounded_up(uint64_t bytes)
{
	uint64_t unit_bytes = MIB;
	bytes = round_up(bytes, 2 * MIB);
	while (bytes / unit_bytes >= 1024)
		unit_bytes *= 1024;
	return units_bytes(bytes + (unit_bytes > MIB ? unit_bytes / 200 : 0));
}

struct advice
advice_make(enum advice_id id, struct advice_values values)
{
	struct advice advice = {.id = id};
	struct units_text size = units_bytes(values.size_bytes);
	struct units_text least = rounded_up(values.size_bytes);
	const struct {
		const char *blank;
		const char *value;
	} blanks[] = {{"{settings}", values.settings},
		      {"{who}", values.who},
		      {"{size}", size.text},
		      {"{least}", least.text}};

	for (const char *rest = table[id].cure; *rest;) {
		size_t length = 1 + strcspn(rest + 1, "{");
		size_t skipped = 0;
		for (size_t i = 0; i < sizeof(blanks) / sizeof(*blanks); i++) {
			size_t its_length = strlen(blanks[i].blank);
			if (strncmp(rest, blanks[i].blank, its_length) == 0) {
				append_all(&advice, blanks[i].value);
				skipped = its_length;
			}
		}
		append(&advice, rest + skipped, length - skipped);
		rest += length;
	}
	if (values.remark && *values.remark) {
		append_all(&advice, "; ");
		append_all(&advice, values.remark);
	}
	if (id != ADVICE_NONE) {
		append_all(&advice, "; cost: ");
		append_all(&advice, table[id].cost);
	}
	return advice;
}
