/* policy.h: when the job sleeps by itself, and what it offers its neighbours.
 */
#pragma once

/*
 * For each tick of the background thread, which holds its lock, and once that
 * has stopped, for a wake that waits.
 */
void policy_check(void);
