#include "settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base.h"
#include "costs.h"

#define DEFAULT_CARD_BYTES (24 * GIB)
#define OLDEST_DRIVER 11030

struct settings settings = {
	.driver_version = 13000,
	.compute_major = 8,
	.max_reservation_bytes = LARGEST_BYTES,
	.module_bytes = PAGE_BYTES,
	.bus_bytes_per_s = UINT64_C(24) << 30,
};

static char *
trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	size_t length = strlen(text);
	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text;
}

static char *
copy_text(const char *text)
{
	size_t size = strlen(text) + 1;
	return memcpy(must_calloc(size, 1), text, size);
}

bool
settings_each_item(const char *list, bool (*accept)(char *item))
{
	char *copy = copy_text(list);
	bool good = true;
	for (char *rest = copy; rest && good;)
		good = accept(trim(strsep(&rest, ",")));
	free(copy);
	return good;
}

bool
settings_read_list(const char *name, bool (*accept)(char *item),
		   const char *expected)
{
	const char *value = getenv(name);
	if (!value || !*value || settings_each_item(value, accept))
		return true;
	say("%s=%s is not valid: expected %s", name, value, expected);
	return false;
}

/* Returns the text after the digits, or NULL if they are absent or too many. */
static const char *
read_digits(const char *text, uint64_t *number)
{
	if (!isdigit((unsigned char)*text))
		return NULL;
	for (*number = 0; isdigit((unsigned char)*text); text++) {
		*number = *number * 10 + (uint64_t)(*text - '0');
		if (*number > LARGEST_BYTES)
			return NULL;
	}
	return text;
}

bool
settings_parse_number(const char *text, uint64_t *number)
{
	text = read_digits(text, number);
	return text && !*text;
}

/* By hand, because strtod follows the job's locale. */
static bool
parse_size(const char *text, uint64_t *bytes)
{
	uint64_t whole;
	text = read_digits(text, &whole);
	if (!text)
		return false;
	double value = (double)whole;
	if (*text == '.') {
		double digits = 0;
		double scale = 1;
		for (text++; isdigit((unsigned char)*text); text++) {
			digits = digits * 10 + (*text - '0');
			scale *= 10;
		}
		value += digits / scale;
	}
	text += strspn(text, " ");

	static const char units[] = "KMGT";
	const char *unit =
		*text ? strchr(units, toupper((unsigned char)*text)) : NULL;
	if (unit) {
		value *= (double)(UINT64_C(1024) << 10 * (unit - units));
		text++;
		if (*text == 'i' || *text == 'I')
			text++;
	}
	if (*text == 'b' || *text == 'B')
		text++;
	if (*text || !(value >= 1 && value <= (double)LARGEST_BYTES))
		return false;
	*bytes = (uint64_t)value;
	return true;
}

static void
add_card(uint64_t bytes)
{
	settings.card_bytes =
		must_realloc(settings.card_bytes,
			     (size_t)settings.card_count + 1, sizeof(uint64_t));
	settings.card_bytes[settings.card_count++] = bytes;
}

static bool
accept_card(char *item)
{
	uint64_t bytes;
	if (!parse_size(item, &bytes))
		return false;
	add_card(bytes);
	return true;
}

/* Sets the bit whose number is the item's place among the names. */
static bool
accept_name(const char *item, const char *const *names, unsigned *bits)
{
	for (size_t i = 0; names[i]; i++) {
		if (strcasecmp(item, names[i]) == 0) {
			*bits |= 1U << i;
			return true;
		}
	}
	return false;
}

static bool
accept_denial(char *item)
{
	static const char *const names[] = {"vmm",     "reserve", "peer",
					    "pools",   "rdma",    "nvml",
					    "aliases", NULL};
	return accept_name(item, names, &settings.denied);
}

static bool
accept_bad_alias(char *item)
{
	static const char *const names[] = {"copies",    "fills",     "kernels",
					    "dependent", "unmapping", NULL};
	return accept_name(item, names, &settings.bad_aliases);
}

static bool
accept_bad_copy(char *item)
{
	static const char *const names[] = {"to_host", "to_device", NULL};
	return accept_name(item, names, &settings.bad_copies);
}

static bool
accept_bus(char *item)
{
	return parse_size(item, &settings.bus_bytes_per_s);
}

static bool
accept_host_pages(char *item)
{
	static const char *const names[] = {"numa",  "absent",      "refused",
					    "crash", "unreachable", NULL};
	return accept_name(item, names, &settings.host_pages);
}

static bool
accept_compute_major(char *item)
{
	uint64_t major;
	if (!settings_parse_number(item, &major) || major < 1 || major > 99)
		return false;
	settings.compute_major = (int)major;
	return true;
}

static bool
accept_reservation(char *item)
{
	return parse_size(item, &settings.max_reservation_bytes);
}

/* Where the next two store a value. Settings are read by one thread. */
static uint64_t *size_to_set;
static bool *switch_to_set;

static bool
accept_size(char *item)
{
	*size_to_set = 0;
	return strcmp(item, "0") == 0 || parse_size(item, size_to_set);
}

static bool
accept_switch(char *item)
{
	*switch_to_set = strcmp(item, "1") == 0;
	return *switch_to_set || strcmp(item, "0") == 0;
}

static bool
read_size(const char *name, uint64_t *bytes)
{
	size_to_set = bytes;
	return settings_read_list(name, accept_size, "a size, such as 300M");
}

static bool
read_switch(const char *name, bool *is_on)
{
	switch_to_set = is_on;
	return settings_read_list(name, accept_switch, "0 or 1");
}

static bool
accept_not_ready(char *item)
{
	return settings_parse_number(item, &settings.not_ready_period);
}

static bool
accept_pace(char *item)
{
	settings.in_background = strcasecmp(item, "background") == 0;
	return settings.in_background || strcasecmp(item, "lazy") == 0;
}

static bool
accept_version(char *item)
{
	uint64_t version;
	if (!settings_parse_number(item, &version) || version < OLDEST_DRIVER ||
	    version > 99999)
		return false;
	settings.driver_version = (int)version;
	return true;
}

static char *
read_path(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? copy_text(value) : NULL;
}

bool
settings_read_early(void)
{
	return settings_read_list(
		"SIMGPU_DRIVER_VERSION", accept_version,
		"a number from 11030 up, such as 12040 for CUDA 12.4");
}

bool
settings_read(void)
{
	bool good = settings_read_list(
		"SIMGPU_CARDS", accept_card,
		"sizes with commas between, such as 24G,1.5G,1073741824");
	good &= settings_read_list(
		"SIMGPU_DENY", accept_denial,
		"some of vmm,reserve,peer,pools,rdma,nvml,aliases");
	good &= settings_read_list(
		"SIMGPU_BAD_ALIASES", accept_bad_alias,
		"some of copies,fills,kernels,dependent,unmapping");
	good &= settings_read_list(
		"SIMGPU_HOST_PAGES", accept_host_pages,
		"some of numa,absent,refused,crash,unreachable");
	good &= settings_read_list("SIMGPU_COMPUTE_MAJOR", accept_compute_major,
				   "a number from 1 to 99, such as 9");
	good &= settings_read_list("SIMGPU_MAX_RESERVATION", accept_reservation,
				   "a size, such as 8G");
	good &= settings_read_list("SIMGPU_BAD_COPIES", accept_bad_copy,
				   "some of to_host,to_device");
	good &= settings_read_list("SIMGPU_BUS", accept_bus,
				   "the bytes in a second, such as 12G");
	good &= read_switch("SIMGPU_INTEGRATED", &settings.is_integrated);
	good &= read_size("SIMGPU_PAGE_CACHE", &settings.page_cache_bytes);
	good &= read_size("SIMGPU_SPILL", &settings.spill_bytes);
	good &= read_size("SIMGPU_CONTEXT_BYTES", &settings.context_bytes);
	good &= read_size("SIMGPU_LIBRARY_BYTES", &settings.library_bytes);
	good &= read_size("SIMGPU_MODULE_BYTES", &settings.module_bytes);
	good &= read_size("SIMGPU_FUNCTION_BYTES", &settings.function_bytes);
	good &= read_size("SIMGPU_GRAPH_BYTES", &settings.graph_bytes);
	good &= read_switch("SIMGPU_LIMITS_TAKE_MEMORY",
			    &settings.limits_take_memory);
	good &= read_switch("SIMGPU_VMM_WAITS", &settings.vmm_waits);
	good &= read_switch("SIMGPU_REUSE_CONTEXTS", &settings.reuses_contexts);
	good &= settings_read_list("SIMGPU_NOT_READY", accept_not_ready,
				   "a number of calls, such as 3");
	good &= settings_read_list("SIMGPU_PACE", accept_pace,
				   "lazy or background");
	good &= costs_read();
	settings.state_folder = read_path("SIMGPU_STATE");
	settings.stats_path = read_path("SIMGPU_STATS");
	if (!settings.card_count)
		add_card(DEFAULT_CARD_BYTES);
	return good;
}
