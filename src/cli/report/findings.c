#include "cli/report/findings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/advice.h"
#include "cli/logs/tensor_use.h"
#include "cli/util/cli.h"
#include "cli/util/format.h"

const char *const finding_names[] = {
	[FINDING_OUT_OF_MEMORY] = "out_of_memory",
	[FINDING_KILLED] = "killed",
	[FINDING_LEAK] = "leak",
	[FINDING_FRAGMENTATION] = "fragmentation",
	[FINDING_FRAMEWORK_CACHE] = "framework_cache",
	[FINDING_SPILL] = "spill",
	[FINDING_REFUSALS] = "refusals",
	[FINDING_WAITS] = "waits",
	[FINDING_PAGE_MOVES] = "page_moves",
	[FINDING_SLOW_FREES] = "slow_frees",
	[FINDING_ROOM_TO_SPARE] = "room_to_spare",
	[FINDING_NOT_JUDGED] = "not_judged",
};

/* Takes `text` over. Without advice it adds nothing, and returns NULL. */
static struct finding *
add(struct findings *findings, enum finding_kind kind, char *text,
    struct advice advice)
{
	if (advice.id == ADVICE_NONE) {
		free(text);
		return NULL;
	}
	findings->list = cli_extend(findings->list, findings->count,
				    sizeof(struct finding));
	struct finding *finding = &findings->list[findings->count++];
	*finding = (struct finding){.kind = kind,
				    .text = text,
				    .advice = cli_format("%s", advice.text),
				    .cure = advice_name(advice.id)};
	return finding;
}

static struct advice
plain_advice(enum advice_id id)
{
	return advice_make(id, (struct advice_values){0});
}

static struct advice_job
job_of(const struct device_stats *stats)
{
	struct advice_job job = stats->job;
	job.total_bytes = stats->total_bytes;
	job.cap_bytes = stats->cap_bytes;
	job.floor_bytes = stats->floor_bytes;
	return job;
}

/* The most that the job has had, on the card or in its place. */
static uint64_t
peak_taken_bytes(const struct device_stats *stats)
{
	return max_u64(stats->peak_held_bytes, stats->peak_with_spill_bytes);
}

static struct advice
advice_for(const struct device_stats *stats, const struct leak *leak)
{
	bool is_pytorch =
		leak->framework && strcmp(leak->framework, "pytorch") == 0;
	return advice_for_leak(leak->line ? leak->line->frame.line : NULL,
			       is_pytorch && !stats->lines,
			       leak->framework ? NULL : leak->library);
}

static bool
ran_out(const struct device_stats *stats)
{
	return *stats->last_refusal.cause && !stats->last_refusal.is_recovered;
}

static char *
describe_refusal(const struct refusal *refusal)
{
	char *use = refusal->tensor_bytes > 0
			    ? cli_format("%s of tensors",
					 SIZE(refusal->tensor_bytes))
			    : cli_format("%s live",
					 SIZE(refusal->sample.live_bytes));
	char *detail =
		strcmp(refusal->cause, "card_full") == 0 &&
				refusal->other_bytes >= GIB
			? cli_format("while others held %s of the card",
				     SIZE(refusal->other_bytes))
		: refusal->cached_bytes > 0
			? cli_format("with %s free in the cache",
				     SIZE(refusal->cached_bytes))
			: cli_format("with %s stranded",
				     SIZE(refusal->sample.stranded_bytes +
					  refusal->cache_stranded_bytes));
	const char *line = refusal->lines ? refusal->lines->asked_by : "";
	char *text = cli_format(
		"%s was refused%s%s (cause: %s) at %s %s of %s, %s",
		refusal->requested_bytes ? SIZE(refusal->requested_bytes)
					 : "a request",
		*line ? " to " : "", line, refusal->cause, use,
		refusal->cap_bytes < refusal->total_bytes ? "under a cap"
							  : "on a card",
		SIZE(refusal->cap_bytes), detail);
	free(use);
	free(detail);
	return text;
}

/*
 * The job has weighed a leaking line itself. The growth of any other leak is
 * measured over little more than half of the run.
 */
static bool
is_the_cause(const struct leak *leak, const struct refusal *refusal)
{
	uint64_t leaked_bytes = 2 * sub_saturating(leak->growth.to_bytes,
						   leak->growth.from_bytes);
	uint64_t room_bytes = min_u64(
		refusal->cap_bytes,
		sub_saturating(refusal->total_bytes, refusal->other_bytes));
	return !leak->line &&
	       refusal->requested_bytes <=
		       sub_saturating(room_bytes, refusal->sample.held_bytes) +
			       leaked_bytes;
}

/* The job chose its advice from this table, and saw more than its log holds. */
static void
find_out_of_memory(struct findings *findings, const struct device_stats *stats,
		   const struct leak *leak)
{
	const struct refusal *refusal = &stats->last_refusal;
	if (!ran_out(stats))
		return;
	if (leak && !is_the_cause(leak, refusal))
		leak = NULL;

	struct advice advice =
		leak ? advice_for(stats, leak)
		     : advice_make(
			       ADVICE_LARGER_CARD,
			       (struct advice_values){
				       .size_bytes =
					       refusal->sample.live_bytes +
					       min_u64(refusal->requested_bytes,
						       UINT64_C(1) << 60)});
	struct finding *finding = add(findings, FINDING_OUT_OF_MEMORY,
				      describe_refusal(refusal), advice);
	if (!leak && *refusal->advice) {
		free(finding->advice);
		finding->advice = cli_format("%s", refusal->advice);
		finding->cure = refusal->cure;
	}
}

static void
find_killed(struct findings *findings, const struct process_device *device)
{
	/* Sleep takes host memory, whose shortage may be the reason. */
	static const char *const states[SLEEP_STATE_COUNT] = {
		[STATE_AWAKE] = "",
		[STATE_ASLEEP] = ", while it was asleep",
		[STATE_WAITING] = ", while it waited for room to wake"};
	struct tensor_use use = tensor_use_of(&device->stats);
	if (device->process->ending == ENDING_KILLED)
		add(findings, FINDING_KILLED,
		    cli_format(
			    "it ended without a summary after %s, with %s %s%s",
			    DURATION(device->process->elapsed_seconds),
			    SIZE(use.is_seen ? use.tensor_bytes
					     : device->stats.now.live_bytes),
			    use.is_seen ? "of tensors" : "live",
			    states[device->process->sleep.state]),
		    plain_advice(ADVICE_END_BY_SIGTERM));
}

static void
add_leak(struct findings *findings, const struct device_stats *stats,
	 const struct leak *leak)
{
	struct growth growth = leak->growth;
	double per_minute =
		(double)sub_saturating(growth.to_bytes, growth.from_bytes) *
		60 / growth.seconds;
	char *who = leak->line ? cli_format("the tensors made at %s",
					    leak->line->frame.line)
		    : leak->framework
			    ? cli_format("%s's tensors", leak->framework)
			    : cli_format("%s", leak->library ? leak->library
							     : "live memory");
	char *pace = growth.seconds < 1
			     ? cli_format("under a second")
			     : cli_format("%s (%s a minute)",
					  DURATION(growth.seconds),
					  SIZE(per_minute < 1e18
						       ? (uint64_t)per_minute
						       : UINT64_C(1) << 60));
	add(findings, FINDING_LEAK,
	    cli_format("%s grew steadily from %s to %s in %s", who,
		       SIZE(growth.from_bytes), SIZE(growth.to_bytes), pace),
	    advice_for(stats, leak))
		->leak = *leak;
	free(pace);
	free(who);
}

static void
find_fragmentation(struct findings *findings, const struct device_stats *stats)
{
	const struct sample *worst = &stats->at_peak_fragmentation;
	struct advice_job job = job_of(stats);
	if (advice_is_severe(stats->peak_fragmentation_percent,
			     worst->stranded_bytes, stats->cap_bytes))
		add(findings, FINDING_FRAGMENTATION,
		    cli_format(
			    "the pool's index reached %.1f%%, with %s of %s free stranded beside live blocks",
			    stats->peak_fragmentation_percent,
			    SIZE(worst->stranded_bytes),
			    SIZE(worst->pool_free_bytes)),
		    advice_for_pool(&job, worst->stranded_bytes));
}

static void
find_cache_waste(struct findings *findings, const struct device_stats *stats,
		 const struct framework_stats *framework)
{
	struct advice_job job = job_of(stats);
	struct advice_cache peaks = {
		.name = framework->has_cache ? framework->name : NULL,
		.allocator = framework->allocator,
		.is_paged = framework->is_paged,
		.live_bytes = framework->peak_live_bytes,
		.held_bytes = framework->peak_held_bytes,
		.stranded_bytes = framework->peak_stranded_bytes,
	};
	if (!advice_is_wasteful(&peaks, stats->cap_bytes))
		return;
	char *detail =
		framework->has_stranded
			? cli_format("and up to %s was stranded in its cache",
				     SIZE(peaks.stranded_bytes))
			: cli_format("in an arena that nothing else can use");
	add(findings, FINDING_FRAMEWORK_CACHE,
	    cli_format("%s held %s for at most %s of tensors, %s",
		       framework->name, SIZE(peaks.held_bytes),
		       SIZE(peaks.live_bytes), detail),
	    advice_for_cache(&job, &peaks, NULL));
	free(detail);
}

static void
find_spill(struct findings *findings, const struct device_stats *stats)
{
	if (stats->peak_spilled_bytes > 0)
		add(findings, FINDING_SPILL,
		    cli_format(
			    "up to %s was served from host memory, so the job ran slower",
			    SIZE(stats->peak_spilled_bytes)),
		    advice_for_spill(peak_taken_bytes(stats)));
}

static void
find_waits(struct findings *findings, const struct process_device *device)
{
	const struct process *process = device->process;
	const struct sleep_stats *sleep = &process->sleep;
	double working_seconds =
		process->elapsed_seconds - sleep->asleep_seconds;
	if (sleep->waited_seconds >= 1 &&
	    sleep->waited_seconds >= working_seconds / 10)
		add(findings, FINDING_WAITS,
		    cli_format(
			    "its calls waited %s for room to wake, in a run of %s",
			    DURATION(sleep->waited_seconds),
			    DURATION(process->elapsed_seconds)),
		    advice_for_waits(peak_taken_bytes(&device->stats)));
}

static void
find_recoveries(struct findings *findings, const struct device_stats *stats)
{
	const struct refusal *last = &stats->last_refusal;
	if (stats->refusals == 0 || ran_out(stats))
		return;
	add(findings, FINDING_REFUSALS,
	    cli_format("%" PRIu64 " request%s refused%s", stats->refusals,
		       stats->refusals == 1 ? " was" : "s were",
		       last->is_recovered && last->ordinal == stats->refusals
			       ? ", and the job recovered"
			       : ", and the outcome is not recorded"),
	    advice_for_retries(peak_taken_bytes(stats), last->requested_bytes));
}

static void
find_lost_time(struct findings *findings, const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;
	struct advice_job job = job_of(stats);
	double seconds = device->process->elapsed_seconds;
	if (stats->keeps_moving_pages)
		add(findings, FINDING_PAGE_MOVES,
		    cli_format(
			    "the cache's pages still moved in the second half of the run"),
		    advice_for_moves(peak_taken_bytes(stats)));
	add(findings, FINDING_SLOW_FREES,
	    cli_format("frees waited %s for the GPU, in a run of %s",
		       DURATION(stats->free_wait_seconds), DURATION(seconds)),
	    advice_for_frees(&job, stats->free_wait_seconds, seconds));
}

/* The cap under which the job would get as much as it used. */
static uint64_t
needed_cap_bytes(const struct device_stats *stats)
{
	/* Held memory says nothing about need where a floor reserves it. */
	uint64_t bytes = stats->floor_bytes ? stats->peak_live_bytes
					    : peak_taken_bytes(stats);
	for (int i = 0; i < stats->framework_count; i++) {
		const char *name = stats->frameworks[i].name;
		/* These two leave a part of any cap alone. */
		if (strcmp(name, "jax") == 0)
			bytes += bytes / 3;
		else if (strcmp(name, "tensorflow") == 0)
			bytes += ADVICE_ARENA_RESERVE_BYTES;
	}
	return bytes;
}

static void
find_room(struct findings *findings, const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;
	const struct process *process = device->process;
	if (findings->count > 0 || process->ending != ENDING_EXITED)
		return;

	/* One POOL_LIMIT holds on each of the job's devices. */
	uint64_t most_bytes = 0;
	for (size_t i = 0; i < process->device_count; i++)
		most_bytes =
			max_u64(most_bytes,
				needed_cap_bytes(&process->devices[i]->stats));
	struct advice_job job = job_of(stats);
	add(findings, FINDING_ROOM_TO_SPARE,
	    cli_format("the job needed %s of its cap of %s",
		       SIZE(stats->floor_bytes ? stats->peak_live_bytes
					       : stats->peak_held_bytes),
		       SIZE(stats->cap_bytes)),
	    advice_for_room(&job, most_bytes));
}

static void
find_gaps(struct findings *findings, const struct process_device *device)
{
	struct advice samples =
		advice_for_samples(device->process->elapsed_seconds);
	if (device->process->ending == ENDING_UNKNOWN)
		add(findings, FINDING_NOT_JUDGED,
		    cli_format(
			    "the log stops without a summary, so the peak may be higher"),
		    plain_advice(ADVICE_KEEP_STATE));
	if (!device->has_details)
		add(findings, FINDING_NOT_JUDGED,
		    cli_format(
			    "holders and fragmentation are unknown, as no sample was written"),
		    samples);
	else if (!leaks_can_be_judged(device))
		add(findings, FINDING_NOT_JUDGED,
		    cli_format(
			    "telling a leak takes %d samples, and there are %" PRIu64,
			    TREND_MIN_SAMPLES, device->live.samples),
		    samples);
}

struct findings
findings_of(const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;
	struct findings findings = {0};
	struct leak *leaks;
	size_t leak_count = leaks_find(device, &leaks);

	find_out_of_memory(&findings, stats, leaks);
	find_killed(&findings, device);
	for (size_t i = 0; i < leak_count; i++)
		add_leak(&findings, stats, &leaks[i]);
	free(leaks);
	find_fragmentation(&findings, stats);
	for (int i = 0; i < stats->framework_count; i++)
		find_cache_waste(&findings, stats, &stats->frameworks[i]);
	find_spill(&findings, stats);
	find_recoveries(&findings, stats);
	find_waits(&findings, device);
	find_lost_time(&findings, device);
	find_room(&findings, device);
	find_gaps(&findings, device);
	return findings;
}

bool
findings_have(const struct findings *findings, enum finding_kind kind)
{
	for (size_t i = 0; i < findings->count; i++) {
		if (findings->list[i].kind == kind)
			return true;
	}
	return false;
}

void
findings_destroy(struct findings *findings)
{
	for (size_t i = 0; i < findings->count; i++) {
		free(findings->list[i].text);
		free(findings->list[i].advice);
	}
	free(findings->list);
}
