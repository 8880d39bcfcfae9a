/* The order of locks, in a build that has assertions, and the gate. */
#include "unit.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/gate.h"
#include "base/lock.h"

/* Whether taking locks of these two ranks, in this order, ends the process. */
static bool
aborts(enum lock_rank first, enum lock_rank second)
{
	pid_t child = fork();
	if (child == 0) {
		const enum lock_rank ranks[] = {first, second};
		struct mutex mutexes[] = {MUTEX(first), MUTEX(second)};
		struct lock locks[2] = {0};
		setrlimit(RLIMIT_CORE, &(struct rlimit){0});
		close(STDERR_FILENO);
		for (int i = 0; i < 2; i++) {
			if (ranks[i] == LOCK_POOL)
				lock_take(&locks[i]);
			else
				mutex_lock(&mutexes[i]);
		}
		_exit(0);
	}
	int status;
	assert_int_equal(waitpid(child, &status, 0), child);
	return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
}

static void
only_a_later_rank_may_be_taken(void **state)
{
	(void)state;
	for (int first = 0; first < LOCK_RANK_COUNT; first++)
		for (int second = 0; second < LOCK_RANK_COUNT; second++)
			assert_int_equal(aborts(first, second),
					 second <= first);
}

static void
a_bounded_wait_may_come_in_any_order(void **state)
{
	(void)state;
	struct mutex leaf = MUTEX(LOCK_LEAF);
	struct mutex table = MUTEX(LOCK_TABLE);
	mutex_lock(&leaf);
	assert_false(mutex_lock_within(&leaf, 1));
	assert_true(mutex_lock_within(&table, 1));
	mutex_unlock(&leaf);
	assert_true(lock_holds_from(LOCK_TABLE));
	assert_false(lock_holds_from(LOCK_POOL));
	mutex_unlock(&table);
	assert_false(lock_holds_from(LOCK_BACKGROUND));
}

static void
a_closed_gate_admits_nobody_and_drains_within_its_limit(void **state)
{
	(void)state;
	uint64_t now_us = 0;
	clock_injected_us = &now_us;
	struct gate gate = {0};
	assert_true(gate_try_enter(&gate));
	gate.closer_count++;
	assert_false(gate_try_enter(&gate));
	gate_drain(&gate, 1, 100);
	assert_int_equal(now_us, 0);
	gate_drain(&gate, 0, 100);
	assert_int_equal(now_us, 100000);
	gate.closer_count--;
	assert_true(gate_try_enter(&gate));
	clock_injected_us = NULL;
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_later_rank_may_be_taken),
		cmocka_unit_test(a_bounded_wait_may_come_in_any_order),
		cmocka_unit_test(
			a_closed_gate_admits_nobody_and_drains_within_its_limit),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
