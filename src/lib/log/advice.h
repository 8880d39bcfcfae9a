/* advice.h: what the log concludes from the figures. */
#pragma once

#include "stats/frameworks.h"

/* Whether the job has moved much, and had not settled halfway through. */
bool paging_keeps_moving(const struct pool_stats *pool);

const char *refusal_cause_name(enum refusal_cause cause);

/* The one setting to try next. */
const char *refusal_advice(const struct refusal *refusal);
