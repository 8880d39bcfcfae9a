/* The trace reader: every spelling reads the same, and every fault is placed.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "cli/trace/csv.h"
#include "cli/trace/read_csv.h"
#include "cli/util/cli.h"

#define HEADER "op,id,bytes,stream\n"
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static bool
read_bytes(const char *bytes, size_t size, struct trace *trace,
	   struct trace_error *error)
{
	FILE *file = tmpfile();
	assert_non_null(file);
	assert_int_equal(fwrite(bytes, 1, size, file), size);
	rewind(file);
	bool read = trace_read_csv(file, trace, error);
	fclose(file);
	return read;
}

static struct trace
read_valid(const char *text)
{
	struct trace trace;
	struct trace_error error;
	if (!read_bytes(text, strlen(text), &trace, &error))
		fail_msg("line %d: %s, in:\n%s", (int)error.line, error.message,
			 text);
	return trace;
}

static void
expect_error(const char *bytes, size_t size, uint64_t line, const char *words)
{
	struct trace trace;
	struct trace_error error = {0};

	if (read_bytes(bytes, size, &trace, &error) || error.line != line ||
	    !strstr(error.message, words))
		fail_msg("expected line %d: %s; got line %d: %s", (int)line,
			 words, (int)error.line, error.message);
	assert_null(trace.events);
}

static void
every_spelling_reads_the_same(void **state)
{
	(void)state;
	static const char *const spellings[] = {
		HEADER "alloc,7,4096,0\nalloc,8,100,3\nfree,7,4096,3\n",
		HEADER "alloc,7,4096,0\nalloc,8,100,3\nfree,7,4096,3",
		"op,id,bytes,stream\r\nalloc,7,4096,0\r\nalloc,8,100,3\r\nfree,7,4096,3\r\n",
		"op,id,bytes,stream\ralloc,7,4096,0\ralloc,8,100,3\rfree,7,4096,3\r",
		"\xef\xbb\xbf" HEADER
		"alloc,7,4096,0\nalloc,8,100,3\nfree,7,4096,3\n",
		"op;id;bytes;stream;a,b\nalloc;7;4096;0;1,5\nalloc;8;100;3;\nfree;7;4096;3\n",
		"sep=;\nop;id;bytes;stream\nalloc;7;4096;0\nalloc;8;100,0;3\nfree;7;;3\n",
		"op\tid\tbytes\tstream\nalloc\t7\t4096\t0\nalloc\t8\t100\t3\nfree\t7\t\t3\n",
		"\"op\",\"id\",\"bytes\",\"stream\",\"a;;;;;\"\n\"alloc\",\"7\",\"4096\",\"0\",\"x,\"\"y\"\"\"\nalloc, \"8\" ,100,3\nfree,7,\"\",3\n",
		" op , id,\tbytes ,stream \n alloc ,7, 4096,0\t\nalloc,8,100\xc2\xa0,3\nfree,7,0,3\n",
		"tag,op,id,bytes,stream\n#1,alloc,7,4096,0\n#2,alloc,8,100,3\n#3,free,7,4096,3\n",
		"OP,Id,Bytes,STREAM\nALLOC,7,4096,0\nAlloc,8,100,3\nFree,7,4096,3\n",
		"stream,time_us,bytes,device,id,op\n0,1.5,4096,0,7,alloc\n3,2,100,0,8,alloc\n3,9,,,7,free\n",
		"\n# note\n" HEADER
		"\nalloc,7,4096,0\n \n,,,\nalloc,8,100,3\nfree,7,4096,3\n\n",
		"op,id,bytes,stream,\nalloc,7,4096,0,\nalloc,8,100,3,,\nfree,7,4096,3\n",
		HEADER
		"alloc,0x7,4096.0,0x0\nalloc,008,0100,0X3\nfree,7.0,4096,3\n",
	};

	for (size_t i = 0; i < COUNT(spellings); i++) {
		struct trace trace = read_valid(spellings[i]);
		const struct trace_event *events = trace.events;

		assert_int_equal(trace.totals.events, 3);
		assert_int_equal(trace.totals.blocks, 2);
		assert_int_equal(trace.totals.streams, 2);
		assert_int_equal(trace.totals.devices, 1);
		assert_int_equal(trace.totals.peak_live_bytes, 4196);
		assert_true(events[0].on_default_stream);
		assert_int_equal(events[1].op, TRACE_ALLOC);
		assert_int_equal(events[1].id, 8);
		assert_false(events[1].on_default_stream);
		assert_int_equal(events[2].op, TRACE_FREE);
		assert_int_equal(events[2].block, events[0].block);
		assert_int_equal(events[2].size_bytes, 4096);
		assert_int_equal(events[2].stream, events[1].stream);
		trace_destroy(&trace);
	}
}

static void
a_last_line_that_is_cut_anywhere_is_skipped(void **state)
{
	(void)state;
	static const char whole[] = "op,id,bytes,stream,device,time_us\n"
				    "alloc,1,512,0,0,5\n";
	static const char last[] = "alloc,22,4096,33,12";
	for (int length = 1; length < (int)sizeof(last); length++) {
		char text[128];
		snprintf(text, sizeof(text), "%s%.*s", whole, length, last);
		struct trace trace = read_valid(text);
		assert_int_equal(trace.totals.events, 1);
		assert_int_equal(trace.gaps.cut_line, 3);
		trace_destroy(&trace);
	}
}

static void
only_a_note_excuses_a_free_of_an_unknown_block(void **state)
{
	(void)state;
	struct trace trace =
		read_valid(HEADER "alloc,1,8,0\n"
				  "# vrampool: 7 events were lost here\n"
				  "free,2,8,0\nfree,1,8,0\n");
	assert_int_equal(trace.totals.events, 2);
	assert_int_equal(trace.gaps.lost_events, 7);
	assert_int_equal(trace.gaps.skipped_frees, 1);
	trace_destroy(&trace);

	static const char early[] =
		HEADER "free,2,8,0\n# vrampool: 7 events were lost here\n";
	expect_error(early, strlen(early), 2, "never allocated");
}

static void
each_fault_names_its_line_and_cause(void **state)
{
	(void)state;
	static const struct {
		const char *text;
		uint64_t line;
		const char *words;
	} faults[] = {
		{"", 1, "empty"},
		{"\xef\xbb\xbf\n \n", 1, "empty"},
		{"\n" HEADER "\n", 2, "no events"},
		{"alloc,1,2,0\n", 1, "no 'op' column"},
		{"\nop,id,stream\n", 2, "no 'bytes' column"},
		{"op,id,bytes,stream,ID\n", 1, "two 'id' columns"},
		{HEADER "realloc,1,2,0\n", 2, "'realloc'"},
		{HEADER "alloc,1,2\n", 2, "before its 'stream'"},
		{HEADER "alloc,1,4,096,0\n", 2, "5 fields"},
		{HEADER "alloc,1,,0\n", 2, "'bytes' is empty"},
		{HEADER "alloc,1,-5,0\n", 2, "'-5'"},
		{HEADER "alloc,1,1.5,0\n", 2, "'1.5'"},
		{HEADER "alloc,1,4.000,0\n", 2, "'4.000'"},
		{HEADER "alloc,1,1.3E+08,0\n", 2, "'1.3E+08'"},
		{HEADER "alloc,0x,1,0\n", 2, "'id' is '0x'"},
		{HEADER "alloc,1,1,main\n", 2, "'stream' is 'main'"},
		{HEADER "alloc,1,18446744073709551616,0\n", 2,
		 "fit in 64 bits"},
		{HEADER "alloc,1,18446744073709551615,0\nalloc,2,1,0\n", 3,
		 "add up"},
		{HEADER "free,1,2,0\n", 2, "never allocated"},
		{HEADER "alloc,1,2,0\nfree,1,2,0\nfree,1,2,0\n", 4,
		 "already free"},
		{HEADER "alloc,1,2,0\r\n\r\n\ralloc,1,2,0\n", 5,
		 "live from line 2"},
		{HEADER "alloc,\"1,2,0\n", 2, "not closed"},
		{HEADER "alloc,\"1\"2,2,0\n", 2, "after a closing quote"},
		{"op,id,bytes,stream,device\nalloc,1,2,0,64\n", 2, "device 64"},
	};

	for (size_t i = 0; i < COUNT(faults); i++)
		expect_error(faults[i].text, strlen(faults[i].text),
			     faults[i].line, faults[i].words);
}

static void
a_nul_byte_does_not_cut_a_line_short(void **state)
{
	(void)state;
	static const char text[] = HEADER "alloc,1,2,0\0junk\n";
	expect_error(text, sizeof(text) - 1, 2, "NUL");
}

static void
a_line_may_reach_its_limits_but_not_pass_them(void **state)
{
	(void)state;
	int padding = CSV_MAX_LINE_BYTES - (int)strlen("alloc,1,2,0");
	char *longest = cli_format(HEADER "alloc,1,2,0%*s\n", padding, "");
	char *too_long = cli_format(HEADER "alloc,1,2,0%*s\n", padding + 1, "");
	char too_wide[CSV_MAX_FIELDS + 1];

	struct trace trace = read_valid(longest);
	assert_int_equal(trace.totals.events, 1);
	expect_error(too_long, strlen(too_long), 2, "longer than");
	memset(too_wide, ',', sizeof(too_wide));
	too_wide[0] = 'x';
	expect_error(too_wide, sizeof(too_wide), 1, "more than 256 fields");
	trace_destroy(&trace);
	free(longest);
	free(too_long);
}

static void
a_reused_id_is_a_new_block(void **state)
{
	(void)state;
	struct trace trace = read_valid(
		HEADER "alloc,1,0,0\nfree,1,0,0\nalloc,1,9,0\nfree,1,9,0\n");

	assert_int_equal(trace.totals.blocks, 2);
	assert_int_equal(trace.events[1].block, 0);
	assert_int_equal(trace.events[3].block, 1);
	assert_int_equal(trace.totals.peak_live_bytes, 9);
	trace_destroy(&trace);
}

static void
devices_have_their_own_peaks_and_streams(void **state)
{
	(void)state;
	struct trace trace = read_valid(
		"op,id,bytes,stream,device\n"
		"alloc,1,10,5,0\nalloc,2,20,5,2\nfree,1,10,5,0\nalloc,3,5,5,2\n");

	assert_int_equal(trace.totals.devices, 3);
	assert_int_equal(trace.totals.streams, 2);
	assert_int_equal(trace.totals.peak_live_bytes, 30);
	assert_int_equal(trace.totals.device_peak_live_bytes[0], 10);
	assert_int_equal(trace_card_peak_bytes(&trace.totals), 25);
	trace_destroy(&trace);
}

static void
many_live_ids_are_told_apart(void **state)
{
	(void)state;
	const uint32_t count = 100000;
	struct trace_builder builder = {0};
	struct trace_error error;

	for (uint32_t i = 0; i < 2 * count; i++) {
		/* Ids are often addresses, alike in all their low bits. */
		struct trace_record record = {
			.op = i < count ? TRACE_ALLOC : TRACE_FREE,
			.id = (uint64_t)(i % count) << 21,
			.size_bytes = 1,
		};
		assert_true(trace_builder_add(&builder, &record, &error));
		assert_int_equal(builder.trace.events[i].block, i % count);
	}
	struct trace trace = trace_builder_finish(&builder);
	assert_int_equal(trace.totals.peak_live_bytes, count);
	trace_destroy(&trace);
}

static void
damaged_text_is_read_or_refused_with_a_line(void **state)
{
	(void)state;
	static const char sample[] =
		HEADER "alloc,\"1\",4096,0\r\nalloc,2,0x10,3\nfree,1,,3\n";
	static const char damage[] = "\0\r\n\",;\t #0x.\xc2\xa0\xef";
	unsigned seed = 1;

	for (int round = 0; round < 3000; round++) {
		char text[sizeof(sample)];
		struct trace trace;
		struct trace_error error = {0};

		memcpy(text, sample, sizeof(sample));
		for (int i = 0; i <= round % 3; i++)
			text[rand_r(&seed) % sizeof(text)] =
				damage[rand_r(&seed) % sizeof(damage)];
		if (read_bytes(text, sizeof(text) - 1, &trace, &error))
			assert_in_range(trace.totals.events, 1, 3);
		else
			assert_in_range(error.line, 1, 8);
		trace_destroy(&trace);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling_reads_the_same),
		cmocka_unit_test(each_fault_names_its_line_and_cause),
		cmocka_unit_test(a_last_line_that_is_cut_anywhere_is_skipped),
		cmocka_unit_test(
			only_a_note_excuses_a_free_of_an_unknown_block),
		cmocka_unit_test(a_nul_byte_does_not_cut_a_line_short),
		cmocka_unit_test(a_line_may_reach_its_limits_but_not_pass_them),
		cmocka_unit_test(a_reused_id_is_a_new_block),
		cmocka_unit_test(devices_have_their_own_peaks_and_streams),
		cmocka_unit_test(many_live_ids_are_told_apart),
		cmocka_unit_test(damaged_text_is_read_or_refused_with_a_line),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
