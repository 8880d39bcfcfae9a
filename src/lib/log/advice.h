/* advice.h: what the log concludes from the figures. */
#pragma once

#include "stats/frameworks.h"

const char *refusal_cause_name(enum refusal_cause cause);

/* The one setting to try next. */
const char *refusal_advice(const struct refusal *refusal);

/* An index over 70 matters only if much of the free memory is stranded. */
bool snapshot_is_severe(const struct device_snapshot *snapshot);
bool snapshot_is_framework_severe(const struct device_snapshot *snapshot,
				  const struct framework_sample *sample);
