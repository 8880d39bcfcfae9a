/* log.h: the process's log. After log_open() all of it is thread-safe. */
#pragma once

#include "base/message.h"
#include "log/identity.h"
#include "stats/sleep.h"
#include "stats/snapshot.h"

/* `identity` must last as long as the process. Writes the start record. */
void log_open(const struct identity *identity);

bool log_wants(enum message_level level);
bool log_is_json(void);

void log_sample(struct snapshot_source *devices);
void log_defrag(const struct device_snapshot *before,
		const struct device_snapshot *after, const char *trigger);

/*
 * A refusal comes here twice: when it happens, which is when JSON records it,
 * and when its outcome is known, which is when the text log may raise the
 * alarm. Refusals are routine for a framework, so JSON too waits for its
 * outcome. These two only queue it, so call log_flush() after them.
 */
void log_refusal(const struct refusal *refusal);
void log_refusal_outcome(const struct refusal *refusal);

/* Call log_sleep() and log_wake(), which choose the level. */
void log_sleep_record(enum message_level level,
		      const struct sleep_report *report);
void log_wake_record(enum message_level level,
		     const struct wake_report *report);

/* Has the queued records written. Hold no lock, since it may wait briefly. */
void log_flush(void);

/* Writes the summary and all before it. False if it could go nowhere. */
bool log_finish(struct snapshot_source *devices);
