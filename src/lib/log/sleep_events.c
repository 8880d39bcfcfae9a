/*
 * A job may sleep and wake every few seconds for a week. So by default the log
 * gets only what is new, and the summary counts the rest.
 */
#include "log/sleep_events.h"

#include "base/units.h"
#include "log/log.h"

/* A JSON log has this many sleeps in full, for the report's charts. */
#define JSON_SLEEP_LIMIT 1000

#define OBSTACLE_LIMIT 32

/* Less than this, staying on the card, is no reason for another record. */
#define NOTABLE_BYTES (16 * MIB)

#define LONG_WAIT_MS 1000
#define LONG_WAIT_LIMIT 16

/* The obstacles that the log has told of. */
struct obstacles {
	uint64_t hashes[OBSTACLE_LIMIT];
	int count;
};

/* A sleep was logged by default, so its wake will be too. */
static atomic_bool is_sleep_shown;

static bool
is_power_of_two(uint64_t count)
{
	return (count & (count - 1)) == 0;
}

/* The same obstacle comes with other sizes and process ids. */
static uint64_t
hash_of_words(const char *text)
{
	uint64_t hash = 0;
	for (; *text; text++)
		if (*text >= 'A')
			hash = hash * 131 + (unsigned char)*text;
	return hash;
}

static bool
note_if_new(struct obstacles *known, const char *obstacle)
{
	uint64_t hash = hash_of_words(obstacle);
	for (int i = 0; i < known->count; i++)
		if (known->hashes[i] == hash)
			return false;
	if (known->count == OBSTACLE_LIMIT)
		return false;
	known->hashes[known->count++] = hash;
	return true;
}

/* The first sleep is news, and so is one that leaves much more than any did. */
static bool
note_if_news(const struct sleep_report *report)
{
	static bool has_shown;
	static uint64_t shown_bytes[STAY_REASON_COUNT];
	bool is_news = !has_shown;
	for (int reason = 0; reason < STAY_REASON_COUNT; reason++)
		is_news |= reason != STAY_UNMOVED &&
			   report->staying_bytes[reason] >=
				   2 * shown_bytes[reason] + NOTABLE_BYTES;
	for (int reason = 0; is_news && reason < STAY_REASON_COUNT; reason++)
		shown_bytes[reason] = max_u64(shown_bytes[reason],
					      report->staying_bytes[reason]);
	has_shown = true;
	return is_news;
}

static void
record_sleep(const struct sleep_report *report)
{
	static uint64_t record_count;
	for (int reason = 0; reason < STAY_REASON_COUNT; reason++)
		sleep_totals.staying_bytes[reason] =
			report->staying_bytes[reason];
	/* One that gave way to the job tells nothing of what can sleep. */
	bool is_shown = (!report->is_busy && note_if_news(report)) ||
			(log_is_json() && record_count < JSON_SLEEP_LIMIT);
	record_count++;
	if (is_shown)
		is_sleep_shown = true;
	log_sleep_record(is_shown ? LEVEL_SUMMARY : LEVEL_EVENTS, report);
}

void
log_sleep(const struct sleep_report *report)
{
	static uint64_t recorded_count;
	static struct obstacles known;
	/* A job that is asleep may be asked again, and have no more to give. */
	if (report->is_asleep &&
	    (recorded_count != sleep_totals.sleep_count ||
	     report->moved_bytes + report->released_bytes > 0))
		record_sleep(report);
	recorded_count = sleep_totals.sleep_count;
	if (!*report->obstacle)
		return;

	enum message_level level = LEVEL_DEBUG;
	if (!report->is_busy) {
		sleep_totals.failed_sleep_count++;
		level = note_if_new(&known, report->obstacle) ? LEVEL_WARN
							      : LEVEL_EVENTS;
	}
	message(level, "memory stays on the card, because %s",
		report->obstacle);
}

/* Each of the job's calls may fail in this way. */
static void
log_failed_wake(const char *obstacle)
{
	static struct obstacles known;
	uint64_t count = ++sleep_totals.failed_wake_count;
	if (note_if_new(&known, obstacle))
		message(LEVEL_ERROR, "the job stays asleep, because %s",
			obstacle);
	else
		message(is_power_of_two(count) ? LEVEL_ERROR : LEVEL_DEBUG,
			"the job stays asleep, because %s (%ju wakes have failed so far)",
			obstacle, (uintmax_t)count);
	is_sleep_shown = is_sleep_shown || is_power_of_two(count);
}

void
log_wake(const struct wake_report *report)
{
	static uint64_t long_wait_count;
	if (*report->obstacle) {
		log_failed_wake(report->obstacle);
		return;
	}
	bool is_shown = atomic_exchange(&is_sleep_shown, false);
	if (report->waited_ms >= LONG_WAIT_MS)
		is_shown |= ++long_wait_count <= LONG_WAIT_LIMIT ||
			    is_power_of_two(long_wait_count);
	log_wake_record(is_shown ? LEVEL_SUMMARY : LEVEL_EVENTS, report);
}
