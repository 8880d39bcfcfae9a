/* log_file.h: finds the records in a log, among whatever else it holds. */
#pragma once

#include "cli/logs/history.h"

enum log_verdict {
	LOG_READ,
	LOG_NOT_OURS,
	LOG_UNUSABLE, /* It is ours, but holds no record that can be read. */
	LOG_FAILED,   /* A report without it would mislead. */
};

/*
 * Adds the records to `history`, with at most one warning. Any other verdict
 * than LOG_READ comes with a `reason`, which the caller frees.
 */
enum log_verdict log_file_read(struct history *history, int descriptor,
			       const char *name, char **reason);
