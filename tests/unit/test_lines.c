/* The Python lines' peak and leaks, against a plain model. */
#include "unit.h"

#include "base/clock.h"
#include "common/config.h"
#include "frameworks/python_line_table.h"
#include "stats/lines.h"

#define LINE_COUNT 6
#define SLOT_COUNT 200

static uint64_t now_us = 1000000;

static const struct place *
line(int number)
{
	return places_add((uint64_t)number, "/job/train.py", number, "step");
}

static void
add(int device, uint64_t address, uint64_t size_bytes, int number)
{
	lines_add_tensor(device, (uint64_t)device << 40 | address, size_bytes,
			 (struct line_source){line(number), line(100)});
}

static void
drop(int device, uint64_t address)
{
	lines_remove_tensor((uint64_t)device << 40 | address);
}

static void
assert_items(const struct line_item *items, const uint64_t *bytes_by_line)
{
	uint64_t missing_bytes = 0;
	for (int i = 1; i <= LINE_COUNT; i++)
		missing_bytes += bytes_by_line[i];
	for (int i = 0; items[i].place; i++) {
		uint64_t bytes = items[i].live_bytes;
		assert_int_equal(bytes, bytes_by_line[items[i].place->line]);
		assert_int_equal(bytes, items[i].inside[0].live_bytes);
		assert_true(i == 0 || bytes <= items[i - 1].live_bytes);
		missing_bytes -= bytes;
	}
	assert_int_equal(missing_bytes, 0);
}

static void
the_peak_is_the_exact_moment(void **state)
{
	(void)state;
	struct {
		uint64_t size_bytes;
		int line;
	} slots[SLOT_COUNT] = {0};
	struct {
		uint64_t total_bytes;
		uint64_t bytes[LINE_COUNT + 1];
	} now = {0}, peak = {0};
	uint64_t seed = 1;
	for (int i = 0; i < 20000; i++) {
		uint64_t at = random_below(&seed, SLOT_COUNT);
		uint64_t change = -slots[at].size_bytes;
		if (change) {
			drop(0, at);
		} else {
			change = 1 + random_below(&seed, 1000 + (uint64_t)i);
			slots[at].line =
				1 + (int)random_below(&seed, LINE_COUNT);
			add(0, at, change, slots[at].line);
		}
		slots[at].size_bytes += change;
		now.bytes[slots[at].line] += change;
		now.total_bytes += change;
		if (now.total_bytes > peak.total_bytes)
			peak = now;

		struct line_report report;
		lines_read(0, LINES_OF_RUN, &report);
		assert_int_equal(report.peak_bytes, peak.total_bytes);
		assert_items(report.at_peak, peak.bytes);
		assert_items(report.now, now.bytes);
	}
}

/* Line 1 loads, line 2 swings, and each of lines 3 to 6 keeps this a step. */
static const char *
leak_after(int device, uint64_t step_count, uint64_t kept_bytes)
{
	uint64_t seed = 2;
	lines_restart_steps();
	add(device, 0, GIB, 1);
	for (uint64_t step = 1; step <= step_count; step++) {
		add(device, 1, random_below(&seed, GIB), 2);
		now_us += 1000;
		lines_note_step();
		drop(device, 1);
		for (int i = 3; i <= LINE_COUNT; i++)
			add(device, step * 8 + (uint64_t)i,
			    kept_bytes + (kept_bytes && i == 4), i);
	}
	struct line_report report;
	lines_read(device, LINES_OF_REFUSAL, &report);
	return report.leak_line;
}

static void
a_leak_is_found_in_short_and_long_runs(void **state)
{
	(void)state;
	assert_null(leak_after(1, TREND_MIN_SAMPLES - 1, GIB));
	assert_string_equal(leak_after(2, TREND_MIN_SAMPLES, GIB),
			    "train.py:4");
	assert_string_equal(leak_after(3, 20000, 512), "train.py:4");
	assert_null(leak_after(4, 20000, 0));
	assert_null(leak_after(5, 5000, 512));
}

static void
a_tensor_that_gets_longer_counts_only_while_it_is_held(void **state)
{
	(void)state;
	lines_restart_steps();
	for (uint64_t step = 1; step <= 100; step++) {
		add(6, step, step * MIB, 1);
		drop(6, step - 1);
		now_us += 1000;
		lines_note_step();
	}
	struct line_report report;
	lines_read(6, LINES_OF_RUN, &report);
	assert_string_equal(report.leak_line, "train.py:1");
	drop(6, 100);
	lines_read(6, LINES_OF_RUN, &report);
	assert_null(report.leak_line);
}

static void
what_has_been_freed_is_not_blamed_for_a_refusal(void **state)
{
	(void)state;
	lines_restart_steps();
	for (uint64_t step = 1; step <= 100; step++) {
		add(7, step, MIB, 1);
		now_us += 1000;
		lines_note_step();
	}
	for (uint64_t step = 1; step <= 100; step++)
		drop(7, step);
	struct line_report report;
	lines_read(7, LINES_OF_REFUSAL, &report);
	assert_null(report.leak_line);
	/* A script's main() frees what it has leaked, just before the exit. */
	lines_read(7, LINES_OF_RUN, &report);
	assert_string_equal(report.leak_line, "train.py:1");
}

static void
filling_spans_is_as_adding_each_sample(void **state)
{
	(void)state;
	struct trend each = {0};
	struct trend filled = {0};
	uint64_t seed = 3;
	while (each.samples < 100000) {
		uint64_t bytes = random_below(&seed, GIB);
		for (uint64_t i = trend_span_room(&filled); i > 0; i--)
			trend_add(&each, 1, bytes);
		trend_fill_span(&filled, 1, bytes);
		assert_int_equal(filled.samples, each.samples);
		assert_memory_equal(filled.spans, each.spans,
				    sizeof(each.spans));
	}
}

/* The sanitizers watch the table's end. */
static void
any_bytes_will_do_as_a_line_table(void **state)
{
	(void)state;
	uint64_t seed = 4;
	uint8_t table[24];
	for (int i = 0; i < 100000; i++) {
		for (size_t j = 0; j < sizeof(table); j++)
			table[j] = (uint8_t)random_below(&seed, 256);
		struct python_position position = {9 + i % 3, 1, table,
						   sizeof(table), i % 500 - 2};
		assert_true(python_line_of(&position) >= 0);
	}
}

int
main(void)
{
	settings.stacks = true;
	clock_injected_us = &now_us;
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_peak_is_the_exact_moment),
		cmocka_unit_test(a_leak_is_found_in_short_and_long_runs),
		cmocka_unit_test(
			a_tensor_that_gets_longer_counts_only_while_it_is_held),
		cmocka_unit_test(
			what_has_been_freed_is_not_blamed_for_a_refusal),
		cmocka_unit_test(filling_spans_is_as_adding_each_sample),
		cmocka_unit_test(any_bytes_will_do_as_a_line_table),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
