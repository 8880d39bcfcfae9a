/* For each setting, any text is a usable value or is refused by name. */
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/units.h"
#include "fuzz.h"

static void
check_usable(const struct options *options)
{
	assert(options->fraction >= 0 && options->fraction <= 1);
	assert(options->limit.pair_count <= OPTIONS_MAX_PAIRS);
	assert(options_idle_ms(options) >= -1);
	assert(options->vmm_page_bytes == VMM_PAGE_AUTO ||
	       (options->vmm_page_bytes >= 2 * MIB &&
		64 * MIB % options->vmm_page_bytes == 0));
	assert(memchr(options->log, '\0', sizeof(options->log)));
	for (int device = 0; device < 2; device++) {
		uint64_t cap_bytes =
			options_cap_bytes(options, device, 24 * GIB);
		assert(cap_bytes <= 24 * GIB);
		assert(options_floor_bytes(options, cap_bytes) <= cap_bytes);
	}
}

/* The first byte chooses the setting, and the rest is its value. */
int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0)
		return 0;
	const struct option_spec *spec = &option_table[data[0] % option_count];
	char *text = strndup((const char *)data + 1, size - 1);
	static struct options options;
	char error[512] = "";
	assert(text);

	options_set_defaults(&options);
	if (options_parse(&options, spec, text, error, sizeof(error)))
		check_usable(&options);
	else
		assert(strstr(error, spec->variable));
	options_near_miss(text, strlen(text));
	free(text);
	return 0;
}
