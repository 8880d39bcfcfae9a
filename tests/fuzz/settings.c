/* Any text is either a usable setting, or is refused by name. */
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/units.h"
#include "fuzz.h"

static const char *const examples[] = {
	"0.8",        "80%",
	"0,8",        "6G",
	"6 GiB",      "6144mb",
	"16M",        "0=6G,1=10G",
	"1",          "-1",
	"1000",       "auto",
	" 'fixed'\r", "/logs/%h-%p.json",
};

static const char *const words[] = {
	"0",
	"9",
	".",
	",",
	"=",
	"%",
	"-",
	"e308",
	"nan",
	"inf",
	" ",
	"\"",
	"Ki",
	"T",
	"18446744073709551615",
	"18446744073709551616",
	"0.0000000000000000001",
	"\xff",
	NULL,
};

static const char *
pick_example(const struct option_spec *spec)
{
	if (!spec->words || fuzz_below(4) == 0)
		return examples[fuzz_below(sizeof(examples) /
					   sizeof(*examples))];
	size_t count = 1;
	while (spec->words[count])
		count++;
	return spec->words[fuzz_below(count)];
}

static void
require_usable(const struct options *options)
{
	REQUIRE(options->fraction >= 0 && options->fraction <= 1);
	REQUIRE(options->limit.pair_count <= OPTIONS_MAX_PAIRS);
	REQUIRE(options->idle_ms >= -1);
	REQUIRE(options->vmm_page_bytes >= 2 * MIB &&
		64 * MIB % options->vmm_page_bytes == 0);
	REQUIRE(memchr(options->log, '\0', sizeof(options->log)));
	for (int device = 0; device < 2; device++) {
		uint64_t cap_bytes =
			options_cap_bytes(options, device, 24 * GIB);
		REQUIRE(cap_bytes <= 24 * GIB);
		REQUIRE(options_floor_bytes(options, cap_bytes) <= cap_bytes);
	}
}

bool
fuzz_once(void)
{
	const struct option_spec *spec =
		&option_table[fuzz_below(option_count)];
	const char *example = pick_example(spec);
	char *text = fuzz_copy(fuzz_mutate(example, strlen(example), words));
	static struct options options;
	char error[512] = "";
	options_set_defaults(&options);
	bool is_accepted =
		options_parse(&options, spec, text, error, sizeof(error));
	if (is_accepted)
		require_usable(&options);
	else
		REQUIRE(strstr(error, spec->variable));
	options_near_miss(text, strlen(text));
	free(text);
	return is_accepted;
}
