#include "unit.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/parse.h"
#include "base/units.h"

static struct options options;
static char error[512];

/* Takes name and value pairs, then NULL. */
static bool
load(const char *name, ...)
{
	for (size_t i = 0; i < option_count; i++)
		unsetenv(option_table[i].variable);
	va_list rest;
	va_start(rest, name);
	for (; name; name = va_arg(rest, const char *))
		setenv(name, va_arg(rest, const char *), 1);
	va_end(rest);
	return options_load(&options, getenv, error, sizeof(error));
}

static void
sizes_read_the_same_however_they_are_written(void **state)
{
	(void)state;
	const char *forms[] = {"6G",     "6g",         "6Gi",         "6 GiB",
			       "6144mb", "6GB",        " 6G\r",       "\"6G\"",
			       "'6 g' ", "6442450944", "6291456 KiB", "6.0G",
			       "6,0G",   "+6G",        "6.144e3M"};
	for (size_t i = 0; i < sizeof(forms) / sizeof(*forms); i++) {
		uint64_t bytes = 0;
		assert_true(parse_bytes(forms[i], &bytes));
		assert_int_equal(bytes, 6 * GIB);
	}
}

static void
doubtful_sizes_are_refused(void **state)
{
	(void)state;
	const char *forms[] = {
		"",    "G",     "-1",     "nan",   "inf",           "6X",
		"6GG", "6 G B", "1,024M", "0.5",   "50%",           "0x10",
		"1e",  "9e99G", "1..5G",  "\"6G'", "1e999999999999"};
	for (size_t i = 0; i < sizeof(forms) / sizeof(*forms); i++) {
		uint64_t bytes = 7;
		assert_false(parse_bytes(forms[i], &bytes));
		assert_int_equal(bytes, 7);
	}
}

static void
fractions_take_points_commas_and_percent(void **state)
{
	(void)state;
	const char *forms[] = {"0.5", ".5",   "0,5", "0,500",
			       "50%", "50 %", "5e-1"};
	for (size_t i = 0; i < sizeof(forms) / sizeof(*forms); i++) {
		assert_true(load("POOL_FRACTION", forms[i], NULL));
		assert_int_equal(options_cap_bytes(&options, 0, 8 * GIB),
				 4 * GIB);
	}
}

static void
a_bad_value_is_named_with_what_is_accepted(void **state)
{
	(void)state;
	const char *cases[][2] = {
		{"POOL_FRACTION", "0"},     {"POOL_FRACTION", "80"},
		{"POOL_FRACTION", "-1"},    {"POOL_FRACTION", "nan"},
		{"POOL_LIMIT", "0"},        {"POOL_LIMIT", "0=1G,0=2G"},
		{"POOL_LIMIT", "a=1G"},     {"POOL_LIMIT", "0=1G,2G"},
		{"GROWTH_MODE", "grow"},    {"POOL_FLOOR", "120%"},
		{"POOL_IDLE_MS", "-2"},     {"POOL_IDLE_MS", "1.5"},
		{"POOL_LOG_LEVEL", "loud"}, {"POOL_DISABLE", "2"},
		{"POOL_VMM_PAGE", "1M"},    {"POOL_VMM_PAGE", "20M"},
		{"POOL_VMM_PAGE", "128M"},  {"POOL_VMM_PAGE", "0"},
		{"POOL_VMM_VIEWS", "auto"},
	};
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		assert_false(load(cases[i][0], cases[i][1], NULL));
		assert_non_null(strstr(error, cases[i][0]));
		assert_non_null(strstr(error, cases[i][1]));
		assert_non_null(strstr(error, "expected"));
	}
}

static void
empty_means_unset(void **state)
{
	(void)state;
	for (size_t i = 0; i < option_count; i++) {
		struct options defaults;
		options_set_defaults(&defaults);
		assert_true(load(option_table[i].variable, " \"\" \r", NULL));
		assert_memory_equal(&options, &defaults, sizeof(options));
	}
}

static void
each_setting_has_one_default_and_it_parses(void **state)
{
	(void)state;
	for (size_t i = 0; i < option_count; i++) {
		const struct option_spec *spec = &option_table[i];
		assert_true(!spec->default_value != !spec->when_unset);
		assert_true(options_parse(&options, spec, spec->default_value,
					  error, sizeof(error)));
	}
}

static void
the_defaults_are_those_that_were_released(void **state)
{
	(void)state;
	assert_true(load(NULL));
	assert_false(options.overhead.is_set);
	assert_string_equal(options_growth_name(&options), "auto_growth");
	assert_int_equal(options.backing, BACKING_AUTO);
	assert_int_equal(options.vmm_page_bytes, 2 * MIB);
	assert_int_equal(options.free_mode, FREE_SYNC);
	assert_int_equal(options.idle_ms, IDLE_UNSET);
	assert_int_equal(options_idle_ms(&options), 1000);
	assert_int_equal(options_amount_bytes(&options.pressure, 10 * GIB),
			 GIB);
	assert_string_equal(options_framework_name(&options), "cooperate");
	assert_true(options_allow_paging(&options));
	assert_int_equal(options.reclaim_ms, RECLAIM_UNSET);
	assert_true(options.log_format == LOG_FORMAT_BY_PATH);
	assert_int_equal(options.log_level, LEVEL_SUMMARY);
	assert_int_equal(options.log_interval_ms, 0);
	assert_false(options.disable);
}

static void
words_ignore_case_and_dashes(void **state)
{
	(void)state;
	assert_true(load("GROWTH_MODE", " Naive-Best-Fit\r", "POOL_BACKING",
			 "'VMM'", "POOL_IDLE_MS", "0.25s", NULL));
	assert_int_equal(options.growth_mode, GROWTH_NAIVE_BEST_FIT);
	assert_int_equal(options.backing, BACKING_VMM);
	assert_int_equal(options.idle_ms, 250);
}

static void
the_page_size_may_be_auto(void **state)
{
	(void)state;
	assert_true(load("POOL_VMM_PAGE", " 'Auto' ", NULL));
	assert_int_equal(options.vmm_page_bytes, VMM_PAGE_AUTO);
	assert_string_equal(options_page_name(&options), "auto");
	assert_true(load("POOL_VMM_PAGE", "65536 KiB", NULL));
	assert_string_equal(options_page_name(&options), "64M");
}

static void
views_are_on_off_or_unset(void **state)
{
	(void)state;
	assert_true(load(NULL));
	assert_int_equal(options.vmm_views, SWITCH_UNSET);
	assert_true(load("POOL_VMM_VIEWS", "Off", NULL));
	assert_int_equal(options.vmm_views, SWITCH_OFF);
	assert_true(load("POOL_VMM_VIEWS", "1", NULL));
	assert_int_equal(options.vmm_views, SWITCH_ON);
}

static void
limits_are_per_device_and_the_lower_cap_wins(void **state)
{
	(void)state;
	assert_true(load("POOL_LIMIT", "0=1,5G, 2 = 20G,", "POOL_FRACTION",
			 "0.5", NULL));
	assert_int_equal(options_cap_bytes(&options, 0, 24 * GIB), 1536 * MIB);
	assert_int_equal(options_cap_bytes(&options, 1, 24 * GIB), 12 * GIB);
	assert_int_equal(options_cap_bytes(&options, 2, 24 * GIB), 12 * GIB);
}

static void
growth_modes_are_presets_of_the_floor(void **state)
{
	(void)state;
	assert_true(load(NULL));
	assert_int_equal(options_cap_bytes(&options, 0, 10 * GIB), 10 * GIB);
	assert_int_equal(options_floor_bytes(&options, 10 * GIB), 0);

	assert_true(load("GROWTH_MODE", "naive_best_fit", NULL));
	assert_int_equal(options_cap_bytes(&options, 0, 10 * GIB), 9 * GIB);
	assert_int_equal(options_floor_bytes(&options, 10 * GIB), 7 * GIB);

	assert_true(load("GROWTH_MODE", "fixed", "POOL_LIMIT", "10G", NULL));
	assert_int_equal(options_cap_bytes(&options, 0, 10 * GIB), 10 * GIB);
	assert_int_equal(options_floor_bytes(&options, 10 * GIB), 10 * GIB);

	assert_true(load("GROWTH_MODE", "fixed", "POOL_FLOOR", "25%", NULL));
	assert_int_equal(options_floor_bytes(&options, 8 * GIB), 2 * GIB);
	assert_true(load("POOL_FLOOR", "99G", NULL));
	assert_int_equal(options_floor_bytes(&options, 8 * GIB), 8 * GIB);
}

static const char *
hint_for(const char *name)
{
	return options_near_miss(name, strlen(name));
}

static void
only_near_misses_get_a_hint(void **state)
{
	(void)state;
	assert_string_equal(hint_for("POOL_FRACTON"), "POOL_FRACTION");
	assert_string_equal(hint_for("POOL_LIMTI"), "POOL_LIMIT");
	assert_string_equal(hint_for("pool_limit"), "POOL_LIMIT");
	assert_string_equal(hint_for("VRAMPOOL_LIMIT"), "POOL_LIMIT");
	assert_string_equal(hint_for("POOL_GROWTH_MODE"), "GROWTH_MODE");
	assert_null(hint_for("POOL_LIMIT"));
	assert_null(hint_for("POOL_SIZE"));
	assert_null(hint_for("POOL_TIMEOUT"));
	assert_null(hint_for("PATH"));
}

static void
sizes_print_in_human_units(void **state)
{
	(void)state;
	assert_string_equal(units_bytes(0).text, "0 B");
	assert_string_equal(units_bytes(1023).text, "1023 B");
	assert_string_equal(units_bytes(64 * MIB).text, "64.0 MiB");
	assert_string_equal(units_bytes(GIB - 1).text, "1.00 GiB");
	assert_string_equal(units_bytes(UINT64_MAX).text, "16.00 EiB");
	assert_string_equal(units_decimal(99.96, 1).text, "100.0");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_read_the_same_however_they_are_written),
		cmocka_unit_test(doubtful_sizes_are_refused),
		cmocka_unit_test(fractions_take_points_commas_and_percent),
		cmocka_unit_test(a_bad_value_is_named_with_what_is_accepted),
		cmocka_unit_test(empty_means_unset),
		cmocka_unit_test(each_setting_has_one_default_and_it_parses),
		cmocka_unit_test(the_defaults_are_those_that_were_released),
		cmocka_unit_test(words_ignore_case_and_dashes),
		cmocka_unit_test(the_page_size_may_be_auto),
		cmocka_unit_test(views_are_on_off_or_unset),
		cmocka_unit_test(limits_are_per_device_and_the_lower_cap_wins),
		cmocka_unit_test(growth_modes_are_presets_of_the_floor),
		cmocka_unit_test(only_near_misses_get_a_hint),
		cmocka_unit_test(sizes_print_in_human_units),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
