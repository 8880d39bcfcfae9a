#include "costs.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base.h"
#include "settings.h"

#define HIGH_CREATE_NS 193000
#define LONGEST_REPORT_BYTES (1 << 20)
#define HIGHEST_PRICE_NS 60000000000

struct price {
	const char *name; /* In a report of `vrampool doctor --json`. */
	uint64_t first_page_ns;
	uint64_t further_page_ns;
};

/* docs/simulator.md says which figures are published and which are assumed. */
static struct price prices[] = {
	[COST_CREATE] = {"create", 29000, 29000 / 16},
	[COST_MAP] = {"map", 2000, 2000 / 16},
	[COST_SET_ACCESS] = {"set_access", 38000, 38000 / 16},
	[COST_UNMAP] = {"unmap", 34000, 34000 / 16},
	[COST_RELEASE] = {"release", 23000, 23000 / 16},
	[COST_ALLOC_PAGES] = {"alloc_pages", 200000, 640},
	[COST_FREE_PAGES] = {"free_pages", 100000, 320},
	[COST_SMALL_BLOCK] = {"small_block", 5000, 0},
	[COST_GET_INFO] = {"get_info", 6000, 0},
	[COST_POOL_ALLOC] = {"pool_alloc", 1700, 0},
	[COST_POOL_FREE] = {"pool_free", 1200, 0},
	[COST_POOL_GROW] = {"pool_grow", 35000, 35000},
};

/*
 * From the medians of a public benchmark on one RTX 4050 laptop GPU, which
 * docs/simulator.md credits. The costs that it did not time keep their
 * defaults.
 */
static const struct {
	enum cost cost;
	uint64_t first_page_ns;
	uint64_t further_page_ns;
} measured_prices[] = {
	{COST_CREATE, 71000, 0},
	{COST_MAP, 3400, 0},
	{COST_SET_ACCESS, 91000, 72},
	{COST_UNMAP, 37000, 0},
	{COST_RELEASE, 26000, 740},
	/* Least squares of the relative error, over its four sizes. */
	{COST_ALLOC_PAGES, 247500, 201},
	{COST_FREE_PAGES, 80300, 782},
};

static _Atomic uint64_t total_ns;
static _Atomic uint64_t copied_bytes;

/*
 * The value of the first member with that name, or NULL.
 *
 * This searches the text and does not parse it. The simulated driver is loaded
 * into jobs, so it links only to libc, and all that it needs from a doctor's
 * report is two whole numbers for each cost.
 */
static const char *
find_member(const char *text, const char *name)
{
	size_t length = strlen(name);
	for (const char *at = text; (at = strchr(at, '"')); at++) {
		if (strncmp(at + 1, name, length) != 0 || at[length + 1] != '"')
			continue;
		const char *rest = at + length + 2;
		rest += strspn(rest, " \t\r\n");
		if (*rest == ':')
			return rest + 1 + strspn(rest + 1, " \t\r\n");
	}
	return NULL;
}

static bool
read_number(const char *object, const char *name, uint64_t *number)
{
	const char *value = find_member(object, name);
	const char *end = strchr(object, '}');
	if (!value || !end || value > end || *value < '0' || *value > '9')
		return false;
	char *rest;
	*number = strtoull(value, &rest, 10);
	return *number <= HIGHEST_PRICE_NS && strchr(",} \t\r\n", *rest);
}

/* A cost that the report's card could not measure keeps its default. */
static bool
read_report(const char *text)
{
	const char *costs = find_member(text, "costs");
	size_t count = 0;
	for (size_t i = 0; costs && i < LENGTH(prices); i++) {
		const char *object = find_member(costs, prices[i].name);
		if (!object)
			continue;
		if (*object != '{' ||
		    !read_number(object, "first_page_ns",
				 &prices[i].first_page_ns) ||
		    !read_number(object, "further_page_ns",
				 &prices[i].further_page_ns))
			return false;
		count++;
	}
	return count > 0;
}

static void
use_measured_prices(void)
{
	for (size_t i = 0; i < LENGTH(measured_prices); i++) {
		struct price *price = &prices[measured_prices[i].cost];
		price->first_page_ns = measured_prices[i].first_page_ns;
		price->further_page_ns = measured_prices[i].further_page_ns;
	}
}

static bool
accept_costs(char *item)
{
	if (strcasecmp(item, "low") == 0)
		return true;
	if (strcasecmp(item, "high") == 0) {
		prices[COST_CREATE].first_page_ns = HIGH_CREATE_NS;
		prices[COST_CREATE].further_page_ns = HIGH_CREATE_NS / 16;
		return true;
	}
	if (strcasecmp(item, "measured") == 0) {
		use_measured_prices();
		return true;
	}

	FILE *file = fopen(item, "re");
	if (!file)
		return false;
	char *text = must_calloc(LONGEST_REPORT_BYTES + 1, 1);
	bool is_good = fread(text, 1, LONGEST_REPORT_BYTES, file) > 0 &&
		       read_report(text);
	free(text);
	fclose(file);
	return is_good;
}

bool
costs_read(void)
{
	return settings_read_list(
		"SIMGPU_COSTS", accept_costs,
		"low, high, measured, or the path of a report from 'vrampool doctor --json'");
}

void
cost_add(enum cost cost, uint64_t bytes)
{
	const struct price *price = &prices[cost];
	uint64_t further_pages = bytes ? (bytes - 1) / PAGE_BYTES : 0;
	total_ns +=
		price->first_page_ns + further_pages * price->further_page_ns;
}

uint64_t
cost_total_ns(void)
{
	return total_ns;
}

void
cost_add_copy(uint64_t bytes)
{
	copied_bytes += bytes;
}

uint64_t
cost_copy_total_ns(void)
{
	return (uint64_t)(1e9 * (double)copied_bytes /
			  (double)settings.bus_bytes_per_s);
}
