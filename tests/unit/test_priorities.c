/* The ranking of needs and offers, and the times after which a job may sleep.
 */
#include "unit.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"
#include "budget/ranking.h"
#include "common/config.h"
#include "sleep/quiet.h"

#define MEMBER_LIMIT 8
#define REQUEST 10

/* A card of 100 bytes. */
static struct status members[MEMBER_LIMIT];
static int member_count;
static uint64_t now_us;

static int
reset(void **state)
{
	(void)state;
	member_count = 0;
	now_us = 1000000;
	clock_injected_us = &now_us;
	settings = (struct options){.idle_ms = IDLE_UNSET,
				    .sleep_ms = SLEEP_MS_UNSET};
	return 0;
}

static struct status *
add_idle(int priority, uint64_t bytes)
{
	struct status *status = &members[member_count++];
	*status = (struct status){.id = (uint64_t)member_count,
				  .priority = (uint16_t)priority,
				  .makes_offers = true,
				  .held_bytes = bytes,
				  .offer = {.bytes = bytes,
					    .active_ms = (uint64_t)member_count,
					    .preempt_in_ms = STATUS_NEVER,
					    .seen_request = REQUEST}};
	return status;
}

static struct status *
add_need(int priority, uint64_t bytes, uint64_t room_bytes, bool is_wake)
{
	struct status *status = add_idle(priority, 0);
	status->need = (struct need){bytes,
				     {room_bytes, UINT64_MAX},
				     .since_ms = status->id,
				     .stage = NEED_PRESSING,
				     .is_wake = is_wake};
	return status;
}

/* Each member has itself first. */
static struct ranking *
seen_by(const struct status *own)
{
	struct ranking *ranking = calloc(
		1, sizeof(*ranking) + MEMBER_LIMIT * sizeof(struct ranked));
	assert_non_null(ranking);
	ranking->total_bytes = 100;
	ranking->members[ranking->count++].status = *own;
	for (int i = member_count; i-- > 0;)
		if (&members[i] != own)
			ranking->members[ranking->count++].status = members[i];
	return ranking;
}

static uint64_t
share_of(const struct status *own)
{
	struct ranking *ranking = seen_by(own);
	uint64_t bytes = ranking_share(ranking).bytes;
	free(ranking);
	return bytes;
}

static enum outlook
outlook_of(const struct status *own)
{
	struct ranking *ranking = seen_by(own);
	enum outlook outlook = ranking_judge(ranking, REQUEST).outlook;
	free(ranking);
	return outlook;
}

static void
the_shares_add_up_to_what_is_lacking(void **state)
{
	(void)state;
	struct status *older = add_idle(PRIORITY_NORMAL, 20);
	struct status *newer = add_idle(PRIORITY_NORMAL, 20);
	struct status *low = add_idle(PRIORITY_LOW, 20);
	struct status *high = add_idle(PRIORITY_HIGH, 20);
	struct status *asker = add_need(PRIORITY_NORMAL, 45, 20, false);
	assert_int_equal(share_of(low), 20);
	assert_int_equal(share_of(older), 5);
	assert_int_equal(share_of(newer) + share_of(high), 0);

	asker->need.stage = NEED_ASKING;
	assert_int_equal(share_of(low), 0);
	asker->need.stage = NEED_PRESSING;
	asker->need.bytes = 81;
	assert_int_equal(share_of(low), 0);
	assert_int_equal(outlook_of(asker), OUTLOOK_NONE);
}

static void
what_a_group_gives_counts_for_the_card_too(void **state)
{
	(void)state;
	struct status *outsider = add_idle(PRIORITY_LOW, 40);
	struct status *member = add_idle(PRIORITY_NORMAL, 30);
	struct status *asker = add_need(PRIORITY_NORMAL, 40, 10, false);
	member->group = asker->group = 1;
	asker->need.room.group_bytes = 20;
	assert_int_equal(share_of(member), 20);
	assert_int_equal(share_of(outsider), 10);
	asker->need.room.group_bytes = 9;
	assert_int_equal(share_of(member) + share_of(outsider), 0);
}

static void
a_quiet_job_is_waited_for_until_it_makes_a_call(void **state)
{
	(void)state;
	struct status *quiet = add_idle(PRIORITY_NORMAL, 70);
	struct status *asker = add_need(PRIORITY_NORMAL, 70, 30, false);
	quiet->offer.idle_in_ms = 2000;
	assert_int_equal(outlook_of(asker), OUTLOOK_SOON);
	assert_int_equal(share_of(quiet), 0);
	quiet->offer.busy_request = REQUEST;
	assert_int_equal(outlook_of(asker), OUTLOOK_NONE);
	quiet->offer.seen_request = REQUEST - 1;
	assert_int_equal(outlook_of(asker), OUTLOOK_OPEN);
}

static void
only_a_higher_priority_preempts_and_only_after_the_idle(void **state)
{
	(void)state;
	struct status *busy = add_idle(PRIORITY_LOW, 50);
	struct status *idle = add_idle(PRIORITY_NORMAL, 20);
	struct status *asker = add_need(PRIORITY_NORMAL, 60, 30, false);
	busy->offer.idle_in_ms = 2000;
	busy->offer.busy_request = REQUEST;
	busy->offer.preempt_in_ms = 500;
	assert_int_equal(share_of(busy) + share_of(idle), 0);
	assert_int_equal(outlook_of(asker), OUTLOOK_SOON);
	busy->offer.preempt_in_ms = 0;
	assert_int_equal(share_of(idle), 20);
	assert_int_equal(share_of(busy), 10);
	busy->priority = PRIORITY_NORMAL;
	assert_int_equal(outlook_of(asker), OUTLOOK_NONE);
}

static void
a_waiter_is_passed_only_by_an_equal_and_while_it_cannot_fit(void **state)
{
	(void)state;
	struct status *first = add_need(PRIORITY_NORMAL, 60, 30, true);
	struct status *second = add_need(PRIORITY_NORMAL, 20, 30, true);
	assert_int_equal(outlook_of(second), OUTLOOK_FITS);
	second->priority = PRIORITY_LOW;
	assert_int_equal(outlook_of(second), OUTLOOK_NONE);

	second->priority = PRIORITY_NORMAL;
	second->offer.bytes = second->held_bytes = 30;
	assert_int_equal(outlook_of(second), OUTLOOK_NONE);
	assert_int_equal(share_of(second), 30);
	assert_int_equal(share_of(first), 0);
}

static void
a_waiter_yields_to_one_that_must_run_before_it_can_fit(void **state)
{
	(void)state;
	struct status *high = add_need(PRIORITY_HIGH, 50, 5, true);
	struct status *low = add_need(PRIORITY_LOW, 20, 5, true);
	high->offer.bytes = high->held_bytes = 30;
	low->held_bytes = 65;
	assert_int_equal(outlook_of(low), OUTLOOK_COVERED);
	assert_int_equal(share_of(high), 15);
}

static void
wait_ms(uint64_t duration_ms)
{
	now_us += 1000 * duration_ms;
}

static void
idle_follows_the_settings_and_the_cost_of_a_move(void **state)
{
	(void)state;
	struct quiet quiet = {0};
	quiet_note_call(&quiet);
	assert_int_equal(quiet_idle_in_ms(&quiet), 2000);
	settings.idle_ms = -1;
	assert_int_equal(quiet_idle_in_ms(&quiet), 2000);
	settings.idle_ms = 9000;
	assert_int_equal(quiet_idle_in_ms(&quiet), 9000);
	settings.sleep_ms = 300;
	assert_int_equal(quiet_idle_in_ms(&quiet), 300);

	quiet_note_wake(&quiet, 1, 700);
	wait_ms(100);
	assert_int_equal(quiet_idle_in_ms(&quiet), 600);
	assert_int_equal(quiet_preempt_in_ms(&quiet), 6900);
}

/* Returns the timeout that follows, in minutes. */
static int
sleep_for(struct quiet *quiet, bool is_for_timeout, uint64_t slept_ms)
{
	quiet->slept_for_timeout = is_for_timeout;
	quiet_note_wake(quiet, slept_ms, 0);
	int minutes = 0;
	for (; !quiet_is_past_timeout(quiet) && minutes < 99; minutes++)
		wait_ms(60000);
	return minutes;
}

static void
the_timeout_doubles_after_a_short_sleep_unless_it_is_set(void **state)
{
	(void)state;
	struct quiet quiet = {0};
	assert_int_equal(sleep_for(&quiet, false, 1000), 1);
	assert_int_equal(sleep_for(&quiet, true, 1000), 2);
	assert_int_equal(sleep_for(&quiet, true, 100000), 4);
	assert_int_equal(sleep_for(&quiet, true, 1000), 8);
	assert_int_equal(sleep_for(&quiet, true, 1000), 8);
	assert_int_equal(sleep_for(&quiet, true, 500000), 4);
	settings.sleep_ms = 60000;
	assert_int_equal(sleep_for(&quiet, true, 1000), 1);
	settings.sleep_ms = -1;
	assert_int_equal(sleep_for(&quiet, true, 1000), 99);
}

#define TEST(name) cmocka_unit_test_setup(name, reset)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_shares_add_up_to_what_is_lacking),
		TEST(what_a_group_gives_counts_for_the_card_too),
		TEST(a_quiet_job_is_waited_for_until_it_makes_a_call),
		TEST(only_a_higher_priority_preempts_and_only_after_the_idle),
		TEST(a_waiter_is_passed_only_by_an_equal_and_while_it_cannot_fit),
		TEST(a_waiter_yields_to_one_that_must_run_before_it_can_fit),
		TEST(idle_follows_the_settings_and_the_cost_of_a_move),
		TEST(the_timeout_doubles_after_a_short_sleep_unless_it_is_set),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
