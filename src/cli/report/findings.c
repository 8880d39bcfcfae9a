#include "cli/report/findings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/advice.h"
#include "base/units.h"
#include "cli/util/cli.h"
#include "cli/util/format.h"

const char *const finding_names[] = {
	[FINDING_OUT_OF_MEMORY] = "out_of_memory",
	[FINDING_KILLED] = "killed",
	[FINDING_LEAK] = "leak",
	[FINDING_FRAGMENTATION] = "fragmentation",
	[FINDING_FRAMEWORK_CACHE] = "framework_cache",
	[FINDING_REFUSALS] = "refusals",
	[FINDING_SLOW_FREES] = "slow_frees",
	[FINDING_ROOM_TO_SPARE] = "room_to_spare",
	[FINDING_NOT_JUDGED] = "not_judged",
};

/* Takes `text` over, and copies `advice`. */
static struct finding *
add(struct findings *findings, enum finding_kind kind, char *text,
    const char *advice)
{
	findings->list = cli_extend(findings->list, findings->count,
				    sizeof(struct finding));
	struct finding *finding = &findings->list[findings->count++];
	*finding = (struct finding){
		.kind = kind, .text = text, .advice = cli_format("%s", advice)};
	return finding;
}

static bool
ran_out(const struct device_stats *stats)
{
	return *stats->last_refusal.cause && !stats->last_refusal.is_recovered;
}

static void
find_out_of_memory(struct findings *findings, const struct device_stats *stats)
{
	const struct refusal *refusal = &stats->last_refusal;
	if (!ran_out(stats))
		return;

	char *detail =
		strcmp(refusal->cause, "card_full") == 0
			? cli_format(", while others held %s of the card",
				     SIZE(refusal->other_bytes))
			: cli_format(", with %s stranded",
				     SIZE(refusal->sample.stranded_bytes +
					  refusal->cache_stranded_bytes));
	add(findings, FINDING_OUT_OF_MEMORY,
	    cli_format(
		    "%s was refused (cause: %s) at %s live under a cap of %s%s",
		    SIZE(refusal->requested_bytes), refusal->cause,
		    SIZE(refusal->sample.live_bytes), SIZE(refusal->cap_bytes),
		    detail),
	    *refusal->advice ? refusal->advice : "give the job more memory");
	free(detail);
}

static void
find_killed(struct findings *findings, const struct process_device *device)
{
	if (device->process->ending == ENDING_KILLED)
		add(findings, FINDING_KILLED,
		    cli_format(
			    "it ended without a summary after %s, with %s live",
			    DURATION(device->process->elapsed_seconds),
			    SIZE(device->stats.now.live_bytes)),
		    "look for the cause of the signal: a crash, a time limit, another rank's failure, or a shortage of host memory");
}

static void
add_leak(struct findings *findings, const char *library, const char *framework,
	 struct growth growth)
{
	double per_minute = (double)(growth.to_bytes - growth.from_bytes) * 60 /
			    growth.seconds;
	char *who =
		framework && library ? cli_format("%s's tensors, through %s,",
						  framework, library)
		: framework
			? cli_format("%s's tensors", framework)
			: cli_format("%s", library ? library : "live memory");
	struct finding *finding = add(
		findings, FINDING_LEAK,
		cli_format("%s grew steadily from %s to %s in %s (%s a minute)",
			   who, SIZE(growth.from_bytes), SIZE(growth.to_bytes),
			   DURATION(growth.seconds),
			   SIZE(per_minute < 1e18 ? (uint64_t)per_minute
						  : UINT64_C(1) << 60)),
		framework
			? "look for tensors that outlive their step, such as a list of losses that still hold their graphs"
			: "look for an allocation that is made at each step and never freed; a larger cap only delays the failure");
	finding->library = library;
	finding->framework = framework;
	finding->growth = growth;
	free(who);
}

/* Growth over a small part of the run is a phase of the job. */
static bool
is_climbing(const struct process_device *device, const struct series *series,
	    struct growth *growth)
{
	return series->trend.samples * 2 >= device->live.samples &&
	       trend_is_climbing(&series->trend, growth);
}

/* The library through which a framework gets its memory, or NULL. */
static const char *
library_of(const struct device_stats *stats, const char *framework)
{
	for (int i = 0; i < stats->framework_count; i++) {
		uint64_t held_bytes = stats->frameworks[i].peak_held_bytes;
		if (strcmp(stats->frameworks[i].name, framework) != 0)
			continue;
		for (int j = 0; j < stats->holder_count; j++) {
			uint64_t bytes = stats->holders[j].peak_live_bytes;
			if (max_u64(bytes, held_bytes) -
				    min_u64(bytes, held_bytes) <=
			    held_bytes / 10)
				return stats->holders[j].name;
		}
	}
	return NULL;
}

/* A cache that grows is no leak: the framework's own count decides. */
static bool
is_a_cache(const struct process_device *device, const char *library)
{
	for (size_t i = 0; i < device->series_count; i++) {
		const struct series *series = &device->series[i];
		const char *its =
			series->is_framework && series->trend.samples >=
							TREND_MIN_SAMPLES
				? library_of(&device->stats, series->name)
				: NULL;
		if (its && strcmp(its, library) == 0)
			return true;
	}
	return false;
}

static void
find_leaks(struct findings *findings, const struct process_device *device)
{
	bool is_explained = false;
	struct growth growth;

	for (size_t i = 0; i < device->series_count; i++) {
		const struct series *series = &device->series[i];
		if (!is_climbing(device, series, &growth))
			continue;
		is_explained = true;
		if (series->is_framework)
			add_leak(findings,
				 library_of(&device->stats, series->name),
				 series->name, growth);
		else if (!is_a_cache(device, series->name))
			add_leak(findings, series->name, NULL, growth);
	}
	if (!is_explained && trend_is_climbing(&device->live, &growth))
		add_leak(findings, NULL, NULL, growth);
}

static void
find_fragmentation(struct findings *findings, const struct device_stats *stats)
{
	const struct sample *worst = &stats->at_peak_fragmentation;
	if (advice_is_severe(stats->peak_fragmentation_percent,
			     worst->stranded_bytes, stats->cap_bytes))
		add(findings, FINDING_FRAGMENTATION,
		    cli_format(
			    "the pool's index reached %.1f%%, with %s of %s free stranded beside live blocks",
			    stats->peak_fragmentation_percent,
			    SIZE(worst->stranded_bytes),
			    SIZE(worst->pool_free_bytes)),
		    "allocate long-lived small blocks together, or leave the stranded amount as headroom under the cap");
}

static void
find_cache_waste(struct findings *findings,
		 const struct framework_stats *framework)
{
	uint64_t over_bytes = sub_saturating(framework->peak_held_bytes,
					     framework->peak_live_bytes);
	uint64_t stranded_bytes = framework->peak_stranded_bytes;

	/* Paging can still give a stranded page to any request. */
	if (framework->has_cache && !framework->is_paged &&
	    framework->peak_live_bytes > 0 &&
	    min_u64(over_bytes, stranded_bytes) >=
		    max_u64(64 * MIB, framework->peak_held_bytes / 10))
		add(findings, FINDING_FRAMEWORK_CACHE,
		    cli_format(
			    "%s held %s for at most %s of tensors, and up to %s was stranded in its cache",
			    framework->name, SIZE(framework->peak_held_bytes),
			    SIZE(framework->peak_live_bytes),
			    SIZE(stranded_bytes)),
		    "set GROWTH_MODE=elastic, which lets any tensor use the cache's free pages");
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
	    "retries cost time, so give the job more memory if they are frequent");
}

static void
find_slow_frees(struct findings *findings, const struct process_device *device)
{
	double seconds = device->stats.free_wait_seconds;
	if (seconds >= 1 && seconds >= device->process->elapsed_seconds / 10)
		add(findings, FINDING_SLOW_FREES,
		    cli_format("frees waited %s for the GPU, in a run of %s",
			       DURATION(seconds),
			       DURATION(device->process->elapsed_seconds)),
		    "set POOL_FREE=deferred, unless the job relies on cudaFree to wait");
}

static void
find_room(struct findings *findings, const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;
	/* Held memory says nothing about need where a floor reserves it. */
	uint64_t needed_bytes = stats->floor_bytes ? stats->peak_live_bytes
						   : stats->peak_held_bytes;
	/* A tenth for chance, and a GiB for the context, which a cap covers. */
	uint64_t limit_bytes =
		round_up(needed_bytes + needed_bytes / 10 + GIB, 256 * MIB);

	if (findings->count > 0 || device->process->ending != ENDING_EXITED ||
	    limit_bytes > stats->cap_bytes / 4 * 3)
		return;
	char *advice = cli_format(
		"to share the card, start from POOL_LIMIT=%" PRIu64 "M",
		limit_bytes / MIB);
	add(findings, FINDING_ROOM_TO_SPARE,
	    cli_format("the job needed %s of its cap of %s", SIZE(needed_bytes),
		       SIZE(stats->cap_bytes)),
	    advice);
	free(advice);
}

bool
findings_can_judge_leaks(const struct process_device *device)
{
	return device->live.samples >= TREND_MIN_SAMPLES;
}

static void
find_gaps(struct findings *findings, const struct process_device *device)
{
	if (device->process->ending == ENDING_UNKNOWN)
		add(findings, FINDING_NOT_JUDGED,
		    cli_format(
			    "the log stops without a summary, so the peak may be higher"),
		    "name the job's state folder too, or set POOL_STATE_DIR to its log folder");
	if (!device->has_details)
		add(findings, FINDING_NOT_JUDGED,
		    cli_format(
			    "holders and fragmentation are unknown, as no sample was written"),
		    "run the job with a JSON log and POOL_LOG_INTERVAL_MS=1000");
	else if (!findings_can_judge_leaks(device))
		add(findings, FINDING_NOT_JUDGED,
		    cli_format(
			    "telling a leak takes %d samples, and there are %" PRIu64,
			    TREND_MIN_SAMPLES, device->live.samples),
		    "run the job with a JSON log and POOL_LOG_INTERVAL_MS=1000, or less for a short job");
}

struct findings
findings_of(const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;
	struct findings findings = {0};

	find_out_of_memory(&findings, stats);
	find_killed(&findings, device);
	find_leaks(&findings, device);
	find_fragmentation(&findings, stats);
	for (int i = 0; i < stats->framework_count; i++)
		find_cache_waste(&findings, &stats->frameworks[i]);
	find_recoveries(&findings, stats);
	find_slow_frees(&findings, device);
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
