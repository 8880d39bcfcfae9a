/* what_if_print.c: prints a what-if, for people or as JSON. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "cli/replay/what_if.h"
#include "cli/util/format.h"
#include "cli/util/table.h"

#define LINE_COLUMNS 80

static char *
describe_choice(const struct what_if *result)
{
	const struct what_if_mode *mode = &what_if_modes[result->best];
	uint64_t stock_mib = result->card_bytes[WHAT_IF_STOCK] / MIB;
	uint64_t mib = result->card_bytes[result->best] / MIB;

	if (result->best == WHAT_IF_STOCK)
		return cli_format(
			"Keep the job as it is: no mode that suits it saves much. It needs %" PRIu64
			" MiB",
			max_u64(mib, result->safe_stock_bytes / MIB));

	char *instead =
		stock_mib > mib
			? cli_format(" instead of %" PRIu64 " MiB", stock_mib)
			: NULL;
	char *text = cli_format(
		"Use %s: start the job with `%s vrampool run -- COMMAND`. It then needs %" PRIu64
		" MiB%s",
		mode->name, mode->settings, mib, instead ? instead : "");
	free(instead);
	return text;
}

static char *
describe_advice(const struct replay_report *report,
		const struct what_if *result)
{
	const struct trace *trace = report->trace;
	uint64_t card_bytes = result->card_bytes[result->best];

	if (card_bytes == 0)
		return cli_format(
			"No mode fits any card that was tried, so the job has to allocate less, or needs a larger --simulate.");

	/* A figure that is known to be too low must not pass for the answer. */
	bool may_need_more = trace->gaps.last.count > 0 ||
			     trace->gaps.begins_mid_run ||
			     trace->gaps.earlier_held_bytes > card_bytes;
	char *choice = describe_choice(result);
	char *context = trace->context_bytes
				? cli_format(", which took %s in the recording",
					     SIZE(trace->context_bytes))
				: NULL;
	char *text = cli_format(
		"%s%s, plus room for its CUDA context%s.%s%s",
		trace->gaps.is_recorded && trace->totals.tensors == 0
			? "If this is a PyTorch job, record it again, because this trace lacks its tensors. For any other job, read on. "
			: "",
		choice, context ? context : "",
		result->best == WHAT_IF_TAKEOVER && trace->totals.tensors > 0
			? " PyTorch then has no tensor IPC, memory snapshots, MemPool or compiled CUDA graphs."
			: "",
		may_need_more
			? " The whole job may need more, because the trace does not show all of it."
			: "");
	free(context);
	free(choice);
	return text;
}

/* Breaks lines between words, but not inside `quotes`. */
static void
print_paragraph(const char *first_indent, const char *indent, const char *text)
{
	size_t column = (size_t)printf("%s", first_indent);

	for (bool is_first = true; *text; is_first = false) {
		const char *quote = *text == '`' ? strchr(text + 1, '`') : NULL;
		size_t length = quote ? (size_t)(quote - text) : 0;
		length += strcspn(text + length, " ");
		if (!is_first && column + 1 + length > LINE_COLUMNS)
			column = (size_t)printf("\n%s", indent) - 1;
		else if (!is_first)
			column += (size_t)printf(" ");
		column += (size_t)printf("%.*s", (int)length, text);
		text += length + (text[length] == ' ');
	}
	putchar('\n');
}

static void
print_table(const struct replay_report *report, const struct what_if *result)
{
	static const char *const headings[] = {
		"MODE", ">SMALLEST CARD", ">OVER PEAK LIVE", "SETTINGS", NULL};
	struct table table = {.headings = headings};

	for (int row = 0; row < WHAT_IF_ROW_COUNT; row++) {
		const struct what_if_mode *mode = &what_if_modes[row];
		uint64_t card_bytes = result->card_bytes[row];
		table_add(&table, "%s", mode->name);
		if (card_bytes) {
			table_add(&table, "%" PRIu64 " MiB", card_bytes / MIB);
			table_add(&table, "%.2f%%",
				  replay_over_peak_percent(report, card_bytes));
		} else {
			table_add(&table, "none found");
			table_add(&table, "-");
		}
		if (row > WHAT_IF_TAKEOVER)
			table_add(&table, "takeover, with this GROWTH_MODE");
		else
			table_add(&table, "%s",
				  *mode->settings ? mode->settings
						  : "as recorded");
	}
	table_finish(&table, stdout, "");
}

static void
print_remarks(const struct replay_report *report, const struct what_if *result)
{
	bool is_uneven =
		result->safe_stock_bytes > result->card_bytes[WHAT_IF_STOCK];
	char *uneven = cli_format(
		"Stock also fails on some larger cards, and fits all from %" PRIu64
		" MiB. ",
		result->safe_stock_bytes / MIB);
	char *text = cli_format(
		"%s%s The last two modes use only 90%% of the card, unless a cap is set.",
		is_uneven ? uneven : "",
		report->trace->totals.tensors > 0
			? "These cards are simulated, and PyTorch's own allocator is modelled."
			: "These cards are simulated. The last three rows are for a job that allocates by cudaMallocAsync.");

	print_paragraph("", "", text);
	free(text);
	free(uneven);
}

void
what_if_print_text(const struct replay_report *report,
		   const struct what_if *result)
{
	const struct trace *trace = report->trace;

	replay_print_trace_name(report);
	printf("Peak live       %s%s\n",
	       SIZE(trace_card_peak_bytes(&trace->totals)),
	       trace->gaps.last.count ? ", with the refused request" : "");
	if (trace->recorded_held_bytes > 0) {
		double percent = replay_over_peak_percent(
			report, trace->recorded_held_bytes);
		printf("As recorded     PyTorch's own cache held %" PRIu64
		       " MiB",
		       trace->recorded_held_bytes / MIB);
		if (percent > 0)
			printf(", %.2f%% over peak live", percent);
		putchar('\n');
	}
	putchar('\n');
	print_table(report, result);
	putchar('\n');

	char *advice = describe_advice(report, result);
	print_paragraph("", "", advice);
	free(advice);
	putchar('\n');
	print_remarks(report, result);
	if (report->unseen.count > 0)
		puts("\nWhat this trace cannot show:");
	for (size_t i = 0; i < report->unseen.count; i++) {
		char *text = cli_format("%s.", report->unseen.notes[i].text);
		*text = (char)toupper((unsigned char)*text);
		print_paragraph("- ", "  ", text);
		free(text);
	}
}

static void
add_mode(struct json list, const struct replay_report *report,
	 const struct what_if *result, enum what_if_row row)
{
	const struct what_if_mode *mode = &what_if_modes[row];
	const struct trace *trace = report->trace;
	struct json item = json_add_object(list, NULL);
	bool is_stock = row == WHAT_IF_STOCK;

	json_add_string(item, "name", mode->name);
	json_add_string(item, "settings", mode->settings);
	/* For a snapshot, "auto_growth" has always meant the takeover row. */
	json_add_string(item, "growth_mode",
			is_stock && trace->format != TRACE_CSV
				? "unset"
				: mode->growth_mode);
	json_add_string(item, "calls", replay_calls_names[mode->calls]);
	json_add_bool(item, "modelled",
		      trace->totals.tensors > 0 && mode->calls == PLAY_MALLOC);
	replay_add_smallest(item, report, result->card_bytes[row]);
	json_add_count_if(item, "safe_bytes", result->safe_stock_bytes,
			  is_stock && result->safe_stock_bytes > 0);
}

void
what_if_print_json(const struct replay_report *report,
		   const struct what_if *result)
{
	const struct trace *trace = report->trace;
	struct json root = replay_begin_json("what_if", report);

	json_add_bool(root, "simulated", true);
	json_add_count(root, "peak_live_bytes",
		       trace_card_peak_bytes(&trace->totals));
	json_add_count_if(root, "recorded_peak_held_bytes",
			  trace->recorded_held_bytes,
			  trace->format != TRACE_CSV);

	json_add_count_if(root, "context_bytes", trace->context_bytes,
			  trace->context_bytes > 0);

	/* The rows of the first release keep their places. */
	struct json list = json_add_list(root, "modes");
	if (trace->format == TRACE_CSV)
		add_mode(list, report, result, WHAT_IF_STOCK);
	for (int row = WHAT_IF_TAKEOVER; row < WHAT_IF_ROW_COUNT; row++)
		add_mode(list, report, result, row);
	if (trace->format != TRACE_CSV)
		add_mode(list, report, result, WHAT_IF_STOCK);
	add_mode(list, report, result, WHAT_IF_ELASTIC);

	char *advice = describe_advice(report, result);
	json_add_string_or_null(root, "recommended",
				result->card_bytes[result->best]
					? what_if_modes[result->best].name
					: "");
	json_add_string(root, "advice", advice);
	free(advice);
	unseen_add_json(&report->unseen, root);
	json_print(root, JSON_ONE_LINE);
}
