#include "cli/doctor/print.h"

#include <stdio.h>
#include <string.h>

#include "base/units.h"
#include "cli/util/json.h"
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
add_card(struct json object, const struct card_facts *card)
{
	char capability[32];
	snprintf(capability, sizeof(capability), "%d.%d", card->major,
		 card->minor);

	json_add_string(object, "name", clean(card->name).text);
	json_add_bool(object, "simulated", card->is_simulated);
	json_add_count(object, "total_bytes", card->total_bytes);
	json_add_count(object, "page_bytes", card->page_bytes);
	json_add_string(object, "compute_capability", capability);
	json_add_count(object, "driver_version",
		       (uint64_t)card->driver_version);

	struct json features = json_add_object(object, "features");
	for (int i = 0; i < FEATURE_COUNT; i++)
		json_add_bool(features, feature_names[i].id,
			      card->features & 1u << i);
}

static void
add_checks(struct json list, const struct outcome *outcomes)
{
	for (size_t i = 0; i < check_count; i++) {
		struct json item = json_add_object(list, NULL);
		json_add_string(item, "group", checks[i].group);
		json_add_string(item, "id", checks[i].id);
		json_add_string(item, "verdict",
				verdict_names[outcomes[i].verdict]);
		json_add_string(item, "detail", clean(outcomes[i].detail).text);
	}
}

static void
add_latency(struct json costs, struct json others,
	    const struct latency *latency)
{
	if (!latency->is_cost) {
		json_add_count(others, latency->name, latency->first_page_ns);
		return;
	}
	struct json cost = json_add_object(costs, latency->name);
	json_add_count(cost, "first_page_ns", latency->first_page_ns);
	json_add_count(cost, "further_page_ns", latency->further_page_ns);
}

void
print_json(const struct outcome *outcomes)
{
	struct json root = json_begin();
	json_add_count(root, "schema", 1);
	json_add_string(root, "type", "doctor");
	json_add_string(root, "version", VRAMPOOL_VERSION);

	const struct card_facts *card = print_find_card(outcomes);
	if (card)
		add_card(json_add_object(root, "card"), card);
	else
		json_add_null(root, "card");

	struct json counts = json_add_object(root, "counts");
	for (int i = 0; i < VERDICT_COUNT; i++)
		json_add_count(counts, verdict_names[i],
			       print_count(outcomes, i));
	add_checks(json_add_list(root, "checks"), outcomes);

	struct json costs = json_add_object(root, "costs");
	struct json others = json_add_object(root, "other_latencies_ns");
	for (size_t i = 0; i < check_count; i++)
		for (size_t j = 0; j < outcomes[i].latency_count; j++)
			add_latency(costs, others, &outcomes[i].latencies[j]);
	json_print(root, JSON_INDENTED);
}
