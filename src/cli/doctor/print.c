#include "cli/doctor/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/units.h"
#include "cli/util/text.h"

static const char *const verdict_names[VERDICT_COUNT] = {
	[VERDICT_PASSED] = "passed",   [VERDICT_FAILED] = "failed",
	[VERDICT_SKIPPED] = "skipped", [VERDICT_NOTED] = "noted",
	[VERDICT_LENIENT] = "lenient",
};

struct clean_text {
	char text[sizeof(((struct outcome *)0)->detail)];
};

/* Details quote settings and the driver, which may hold anything. */
static struct clean_text
clean(const char *text)
{
	struct clean_text out;
	text_clean(out.text, sizeof(out.text), text);
	return out;
}

const struct card_facts *
print_find_card(const struct outcome *outcomes)
{
	for (size_t i = 0; i < check_count; i++)
		if (checks[i].setting == SETTING_NO_POOL &&
		    outcomes[i].card.is_known)
			return &outcomes[i].card;
	return NULL;
}

size_t
print_count(const struct outcome *outcomes, enum verdict verdict)
{
	size_t count = 0;
	for (size_t i = 0; i < check_count; i++)
		count += outcomes[i].verdict == verdict;
	return count;
}

static void
print_features(const char *label, unsigned features)
{
	const char *separator = label;
	for (int i = 0; i < FEATURE_COUNT; i++) {
		if (features & 1u << i) {
			printf("%s%s\n", separator, feature_names[i].text);
			separator = "           ";
		}
	}
}

static void
print_card(const struct card_facts *card)
{
	printf("%s%s: %s, compute capability %d.%d, driver for CUDA %d.%d\n",
	       clean(card->name).text, card->is_simulated ? " (simulated)" : "",
	       units_bytes(card->total_bytes).text, card->major, card->minor,
	       card->driver_version / 1000, card->driver_version % 1000 / 10);
	print_features("  has      ", card->features);
	print_features("  lacks    ", ~card->features);
}

static void
print_outcome(const struct check *check, const struct outcome *outcome)
{
	printf("  %-8s ", outcome->verdict == VERDICT_FAILED
				  ? "FAILED"
				  : verdict_names[outcome->verdict]);
	for (const char *at = check->id; *at; at++)
		putchar(*at == '_' ? ' ' : *at);
	printf("%s%s\n", *outcome->detail ? ": " : "",
	       clean(outcome->detail).text);

	for (size_t i = 0; i < outcome->latency_count; i++) {
		const struct latency *latency = &outcome->latencies[i];
		printf("           %-28s %9s us", latency->name,
		       units_decimal((double)latency->first_page_ns / 1000, 1)
			       .text);
		if (latency->further_page_ns)
			printf(", and %s for each further 2 MiB",
			       units_decimal((double)latency->further_page_ns /
						     1000,
					     2)
				       .text);
		putchar('\n');
	}
}

void
print_text(const struct outcome *outcomes)
{
	const struct card_facts *card = print_find_card(outcomes);
	if (card)
		print_card(card);
	else
		puts("There is no usable card. --simulate 24G examines a simulated one.");

	for (size_t i = 0; i < check_count; i++) {
		/* With no card, the rest all say the same. */
		if (!card && checks[i].setting != SETTING_AS_GIVEN &&
		    outcomes[i].verdict == VERDICT_SKIPPED)
			continue;
		if (i == 0 || strcmp(checks[i].group, checks[i - 1].group) != 0)
			printf("\n%s\n", checks[i].group);
		print_outcome(&checks[i], &outcomes[i]);
	}
	for (int i = 0; i < VERDICT_COUNT; i++)
		printf("%s%zu %s", i ? ", " : "\n", print_count(outcomes, i),
		       verdict_names[i]);
	putchar('\n');
}

static void
print_json_string(const char *text)
{
	struct clean_text safe = clean(text);
	putchar('"');
	for (const char *at = safe.text; *at; at++)
		printf("%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
	putchar('"');
}

static const char *
json_flag(bool value)
{
	return value ? "true" : "false";
}

static void
print_json_card(const struct card_facts *card)
{
	fputs("{\"name\": ", stdout);
	print_json_string(card->name);
	printf(", \"simulated\": %s, \"total_bytes\": %" PRIu64
	       ", \"page_bytes\": %" PRIu64
	       ", \"compute_capability\": \"%d.%d\", \"driver_version\": %d",
	       json_flag(card->is_simulated), card->total_bytes,
	       card->page_bytes, card->major, card->minor,
	       card->driver_version);
	for (int i = 0; i < FEATURE_COUNT; i++)
		printf("%s\"%s\": %s", i ? ", " : ",\n    \"features\": {",
		       feature_names[i].id,
		       json_flag(card->features & 1u << i));
	fputs("}}", stdout);
}

static void
print_json_latencies(const struct outcome *outcomes, bool of_costs)
{
	const char *separator = "";
	printf(",\n  \"%s\": {", of_costs ? "costs" : "other_latencies_ns");
	for (size_t i = 0; i < check_count; i++) {
		for (size_t j = 0; j < outcomes[i].latency_count; j++) {
			const struct latency *latency =
				&outcomes[i].latencies[j];
			if (latency->is_cost != of_costs)
				continue;
			printf("%s\n    \"%s\": ", separator, latency->name);
			if (of_costs)
				printf("{\"first_page_ns\": %" PRIu64
				       ", \"further_page_ns\": %" PRIu64 "}",
				       latency->first_page_ns,
				       latency->further_page_ns);
			else
				printf("%" PRIu64, latency->first_page_ns);
			separator = ",";
		}
	}
	fputs("\n  }", stdout);
}

void
print_json(const struct outcome *outcomes)
{
	fputs("{\n  \"schema\": 1,\n  \"type\": \"doctor\",\n  \"version\": \"" VRAMPOOL_VERSION
	      "\",\n  \"card\": ",
	      stdout);
	const struct card_facts *card = print_find_card(outcomes);
	if (card)
		print_json_card(card);
	else
		fputs("null", stdout);

	for (int i = 0; i < VERDICT_COUNT; i++)
		printf("%s\"%s\": %zu", i ? ", " : ",\n  \"counts\": {",
		       verdict_names[i], print_count(outcomes, i));
	fputs("},\n  \"checks\": [", stdout);
	for (size_t i = 0; i < check_count; i++) {
		printf("%s\n    {\"group\": \"%s\", \"id\": \"%s\", \"verdict\": \"%s\", \"detail\": ",
		       i ? "," : "", checks[i].group, checks[i].id,
		       verdict_names[outcomes[i].verdict]);
		print_json_string(outcomes[i].detail);
		putchar('}');
	}
	fputs("\n  ]", stdout);
	print_json_latencies(outcomes, true);
	print_json_latencies(outcomes, false);
	puts("\n}");
}
