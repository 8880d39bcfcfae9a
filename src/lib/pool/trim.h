/* trim.h: what a trim shares with the steps for a refused request. */
#pragma once

#include "pool/types.h"

/* How long an idle device may take to pass a fence. */
#define IDLE_LIMIT_US 2000

/* Whether the device and its peers finish their work within that time. */
bool trim_poll_until_idle_may_unlock(struct pool *pool);

/* Makes the memory of finished frees as large as it can be. */
bool trim_collect_frees_locked(struct pool *pool);
