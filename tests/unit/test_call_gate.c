/* Who is inside the gate, with many threads, their ends, and fork(). */
#include "unit.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/call_gate.h"

/* More than have a word of their own. */
#define CROWD_COUNT 1040
#define SMALL_STACK_BYTES (256 * 1024)

static pthread_barrier_t barrier;

static void *
enter_and_end(void *unused)
{
	(void)unused;
	call_gate_enter_anyway();
	return call_gate_word;
}

/* Stays inside from one meeting at the barrier to the next. */
static void *
visit(void *leaves)
{
	call_gate_enter_anyway();
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	if (leaves)
		call_gate_leave();
	return NULL;
}

static pthread_t
start(void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, SMALL_STACK_BYTES);
	/* A sanitizer may need more. */
	if (pthread_create(&thread, &attributes, run, argument) != 0)
		assert_int_equal(pthread_create(&thread, NULL, run, argument),
				 0);
	pthread_attr_destroy(&attributes);
	return thread;
}

static void *
join(pthread_t thread)
{
	void *result;
	assert_int_equal(pthread_join(thread, &result), 0);
	return result;
}

static void
check_nesting(void)
{
	uint64_t activity = call_gate_activity();
	call_gate_close();
	assert_false(call_gate_try_enter());
	assert_int_equal(call_gate_activity(), activity);
	call_gate_enter_anyway();
	assert_true(call_gate_try_enter());
	call_gate_leave();
	call_gate_leave();
	assert_false(call_gate_try_enter());
	assert_int_not_equal(call_gate_activity(), activity);
	call_gate_open();
}

static void
a_closed_gate_admits_only_a_thread_that_is_inside(void **state)
{
	(void)state;
	check_nesting();
	assert_true(call_gate_try_enter());
	assert_true(call_gate_is_empty());
	call_gate_leave();
}

static void
an_ended_thread_is_let_out_and_its_word_is_used_again(void **state)
{
	(void)state;
	void *word = join(start(enter_and_end, NULL));
	assert_true(call_gate_is_empty());
	assert_ptr_equal(join(start(enter_and_end, NULL)), word);
}

static void
another_thread_is_inside_but_not_in_a_child(void **state)
{
	(void)state;
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_t thread = start(visit, &barrier);
	pthread_barrier_wait(&barrier);
	assert_false(call_gate_is_empty());
	pid_t child = fork();
	if (child == 0)
		_exit(!call_gate_is_empty());
	int status;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	pthread_barrier_wait(&barrier);
	join(thread);
	assert_true(call_gate_is_empty());
	pthread_barrier_destroy(&barrier);
}

static pthread_barrier_t late_barrier;

static void *
come_late(void *unused)
{
	(void)unused;
	check_nesting();
	assert_null(call_gate_word);
	call_gate_enter_anyway();
	pthread_barrier_wait(&late_barrier);
	pthread_barrier_wait(&late_barrier);
	return NULL;
}

static void
a_thread_with_no_word_of_its_own_is_counted_too(void **state)
{
	(void)state;
	static pthread_t crowd[CROWD_COUNT];
	pthread_barrier_init(&barrier, NULL, CROWD_COUNT + 1);
	pthread_barrier_init(&late_barrier, NULL, 2);
	for (int i = 0; i < CROWD_COUNT; i++)
		crowd[i] = start(visit, i % 2 ? &barrier : NULL);
	pthread_barrier_wait(&barrier);
	pthread_t late = start(come_late, NULL);
	pthread_barrier_wait(&late_barrier);

	uint64_t activity = call_gate_activity();
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < CROWD_COUNT; i++)
		join(crowd[i]);
	assert_int_equal(call_gate_activity() - activity, CROWD_COUNT / 2);
	assert_false(call_gate_is_empty());
	pthread_barrier_wait(&late_barrier);
	join(late);
	assert_true(call_gate_is_empty());
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_closed_gate_admits_only_a_thread_that_is_inside),
		cmocka_unit_test(
			an_ended_thread_is_let_out_and_its_word_is_used_again),
		cmocka_unit_test(another_thread_is_inside_but_not_in_a_child),
		cmocka_unit_test(
			a_thread_with_no_word_of_its_own_is_counted_too),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
