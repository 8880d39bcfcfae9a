/* policy.h: when the job sleeps by itself. */
#pragma once

/* For each tick of the background thread, which holds its lock. */
void policy_check(void);
