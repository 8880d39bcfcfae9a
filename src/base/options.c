#include "base/options.h"

#include <stdio.h>
#include <string.h>

#include "base/parse.h"
#include "base/units.h"

#define FIELD(name) offsetof(struct options, name)
#define QUOTED(text) #text
#define WITH_NUMBER(before, macro, after) before QUOTED(macro) after

#define SHORTEST_IDLE_MS 1000
#define BEST_FIT_FLOOR_PERCENT 70

const char *const growth_mode_names[] = {"auto_growth", "naive_best_fit",
					 "fixed", "elastic", NULL};
const char *const backing_names[] = {"auto", "driver", "vmm", "none", NULL};
const char *const free_mode_names[] = {"sync", "deferred", NULL};
const char *const framework_mode_names[] = {"cooperate", "takeover", "ignore",
					    "auto", NULL};
const char *const sleep_mode_names[] = {"off", "manual", "auto", "preempt",
					NULL};
const char *const priority_names[] = {"low", "normal", "high", NULL};
static const char *const format_names[] = {"text", "json", NULL};
const char *const level_names[] = {"off",    "error", "warn", "summary",
				   "events", "debug", NULL};

const struct option_spec option_table[] = {
	{"POOL_FRACTION", "fraction", OPTION_FRACTION, FIELD(fraction),
	 .when_unset = WITH_NUMBER("1; ", FRACTION_WITH_FLOOR,
				   " with a floor and no POOL_LIMIT"),
	 .accepted = "a share above 0 and up to 1, such as 0.8 or 80%",
	 .help = "The cap, as a share of each card"},
	{"POOL_LIMIT", "limit", OPTION_LIMITS, FIELD(limit),
	 .when_unset = "none",
	 .accepted =
		 "a size above 0, such as 6G, or sizes by device, such as 0=6G,1=10G",
	 .help = "The cap in bytes; the lower cap wins"},
	{"POOL_OVERHEAD", "overhead", OPTION_SIZE_OR_AUTO, FIELD(overhead),
	 .default_value = "auto", .accepted = "auto, or a size such as 500M",
	 .help = "The context memory that is charged to the cap"},
	{"GROWTH_MODE", "growth-mode", OPTION_WORD, FIELD(growth_mode),
	 .words = growth_mode_names,
	 .when_unset = "as auto_growth, but frameworks are left alone",
	 .accepted = "auto_growth, elastic, naive_best_fit or fixed",
	 .help = "How the pool takes memory and gives it back"},
	{"POOL_FLOOR", "floor", OPTION_AMOUNT, FIELD(floor),
	 .when_unset = "by GROWTH_MODE",
	 .accepted = "a size or a share of the cap, such as 2G or 50%",
	 .help = "What the pool takes at its first allocation and keeps"},
	{"POOL_BACKING", "backing", OPTION_WORD, FIELD(backing),
	 .words = backing_names, .default_value = "auto",
	 .accepted = "auto, driver, vmm or none",
	 .help = "Where the pool gets its memory"},
	{"POOL_VMM_PAGE", "vmm-page", OPTION_PAGE_SIZE, FIELD(vmm_page_bytes),
	 .default_value = "2M", .accepted = "auto, 2M, 4M, 8M, 16M, 32M or 64M",
	 .help = "How much vmm maps at a time; auto is about a thousandth of the cap"},
	{"POOL_VMM_VIEWS", "vmm-views", OPTION_SWITCH, FIELD(vmm_views),
	 .when_unset = "1, unless the doctor has seen views fail",
	 .accepted = "0 or 1",
	 .help = "Whether vmm maps free pages a second time, instead of moving them"},
	{"POOL_FREE", "free", OPTION_WORD, FIELD(free_mode),
	 .words = free_mode_names, .default_value = "sync",
	 .accepted = "sync or deferred",
	 .help = "Whether cudaFree waits for the device"},
	{"POOL_IDLE_MS", "idle-ms", OPTION_MILLISECONDS, FIELD(idle_ms),
	 .when_unset =
		 WITH_NUMBER("", SHORTEST_IDLE_MS,
			     "; longer if the job soon needs the memory again"),
	 .accepted = "milliseconds, or -1 for never",
	 .help = "The idle time before the pool defragments and gives memory back"},
	{"POOL_PRESSURE", "pressure", OPTION_AMOUNT, FIELD(pressure),
	 .default_value = "10%",
	 .accepted = "a size or a share of the card, such as 2G or 10%",
	 .help = "With less free on the card, the pool gives memory back at once; 0 is never"},
	{"POOL_FRAMEWORK", "framework", OPTION_WORD, FIELD(framework),
	 .words = framework_mode_names, .when_unset = "auto",
	 .accepted = "auto, cooperate, takeover or ignore",
	 .help = "How frameworks' own caches are treated"},
	{"POOL_RECLAIM_MS", "reclaim-ms", OPTION_MILLISECONDS,
	 FIELD(reclaim_ms), .when_unset = "by GROWTH_MODE",
	 .accepted = "milliseconds, or -1 for never",
	 .help = "The time without tensor traffic before a framework's free memory goes back"},
	{"POOL_SLEEP", "sleep", OPTION_WORD, FIELD(sleep_mode),
	 .words = sleep_mode_names, .default_value = "off",
	 .accepted = "off, manual, auto or preempt",
	 .help = "When live memory moves to the host, until the job's next call"},
	{"POOL_SLEEP_MS", "sleep-ms", OPTION_MILLISECONDS, FIELD(sleep_ms),
	 .when_unset = WITH_NUMBER("", SLEEP_SHORTEST_MS,
				   "; longer if the job soon wakes again"),
	 .accepted = "milliseconds, or -1 for never",
	 .help = "The idle time before the job sleeps unasked"},
	{"POOL_WAKE_TIMEOUT_MS", "wake-timeout-ms", OPTION_MILLISECONDS,
	 FIELD(wake_timeout_ms), .default_value = "-1",
	 .accepted = "milliseconds, or -1 for no limit",
	 .help = "How long a sleeping job's call waits for room before it fails"},
	{"POOL_PRIORITY", "priority", OPTION_WORD, FIELD(priority),
	 .words = priority_names, .default_value = "normal",
	 .accepted = "low, normal or high",
	 .help = "Who sleeps for whom, and who wakes first"},
	{"POOL_SPILL", "spill", OPTION_AMOUNT, FIELD(spill),
	 .default_value = "0",
	 .accepted = "a size or a share of the cap, such as 2G or 10%",
	 .help = "How much may be served from slow host memory instead of being refused, for each card"},
	{"POOL_HOST_LIMIT", "host-limit", OPTION_SIZE_OR_AUTO,
	 FIELD(host_limit), .default_value = "auto",
	 .accepted = "auto, or a size such as 32G",
	 .help = "The host memory for sleep and spill together; auto is half of what is available"},
	{"POOL_LOG", "log", OPTION_PATH, FIELD(log), .when_unset = "stderr",
	 .accepted = "a file or folder; %p, %h, %r and %j are replaced",
	 .help = "Where the log goes"},
	{"POOL_LOG_FORMAT", "log-format", OPTION_WORD, FIELD(log_format),
	 .words = format_names,
	 .when_unset = "text; json for a .json or .jsonl path",
	 .accepted = "text or json", .help = "The log's format"},
	{"POOL_LOG_LEVEL", "log-level", OPTION_WORD, FIELD(log_level),
	 .words = level_names, .default_value = "summary",
	 .accepted = "off, error, warn, summary, events or debug",
	 .help = "How much the log says"},
	{"POOL_LOG_INTERVAL_MS", "log-interval-ms", OPTION_MILLISECONDS,
	 FIELD(log_interval_ms), .default_value = "0",
	 .accepted = "milliseconds, or 0 for never",
	 .help = "How often a sample is logged"},
	{"POOL_STACKS", "stacks", OPTION_FLAG, FIELD(stacks),
	 .default_value = "0", .accepted = "0 or 1",
	 .help = "Names the Python lines that hold a PyTorch job's memory"},
	{"POOL_TRACE", "trace", OPTION_PATH, FIELD(trace), .when_unset = "none",
	 .accepted = "a file or folder; %p, %h, %r and %j are replaced",
	 .help = "Where every allocation is recorded, for vrampool replay"},
	{"POOL_STATE_DIR", "state-dir", OPTION_PATH, FIELD(state_dir),
	 .when_unset = "/dev/shm/vrampool-UID, else /tmp/vrampool-UID",
	 .accepted = "a folder",
	 .help = "Where processes keep their state files and ledgers"},
	{"POOL_GROUP", "group", OPTION_NAME, FIELD(group), .when_unset = "none",
	 .accepted = "a name",
	 .help = "Processes with the same name share POOL_GROUP_LIMIT"},
	{"POOL_GROUP_LIMIT", "group-limit", OPTION_LIMITS, FIELD(group_limit),
	 .when_unset = "none",
	 .accepted =
		 "a size above 0, such as 20G, or sizes by device, such as 0=6G,1=10G",
	 .help = "What the whole group may hold on each card"},
	{"POOL_DISABLE", "disable", OPTION_FLAG, FIELD(disable),
	 .default_value = "0", .accepted = "0 or 1",
	 .help = "Makes the library do nothing"},
};

const size_t option_count = sizeof(option_table) / sizeof(option_table[0]);

static bool
add_limit_pair(struct limits *limits, char *pair)
{
	char *equals = strchr(pair, '=');
	if (!equals || limits->pair_count == OPTIONS_MAX_PAIRS)
		return false;
	*equals = '\0';

	uint64_t device;
	uint64_t bytes;
	if (strspn(pair, "0123456789 \t") != strlen(pair) ||
	    !parse_bytes(pair, &device) || device > INT_MAX ||
	    !parse_bytes(equals + 1, &bytes) || bytes == 0 ||
	    options_limit_bytes(limits, (int)device) != 0)
		return false;
	limits->pairs[limits->pair_count].device = (int)device;
	limits->pairs[limits->pair_count++].bytes = bytes;
	return true;
}

/* The comma before the next `device=`, since "0=1,5G" has a decimal comma. */
static char *
find_pair_end(char *pair)
{
	for (char *c = pair; (c = strpbrk(c, ",;")); c++) {
		char after = c[1 + strspn(c + 1, "0123456789 \t")];
		if (after == '=' || c[1] == '\0')
			return c;
	}
	return NULL;
}

bool
options_parse_limits(char *text, struct limits *limits)
{
	limits->every_bytes = 0;
	limits->pair_count = 0;
	if (!strchr(text, '='))
		return parse_bytes(text, &limits->every_bytes) &&
		       limits->every_bytes > 0;

	while (*text) {
		char *end = find_pair_end(text);
		char *next = end ? end + 1 : text + strlen(text);
		if (end)
			*end = '\0';
		if (!add_limit_pair(limits, text))
			return false;
		text = next;
	}
	return true;
}

static bool
parse_amount(const char *text, struct amount *amount)
{
	amount->is_set = true;
	amount->is_share = parse_fraction(text, &amount->share);
	return amount->is_share || parse_bytes(text, &amount->bytes);
}

static bool
is_auto(const char *text)
{
	int index;
	return parse_word(text, (const char *[]){"auto", NULL}, &index);
}

static bool
parse_size_or_auto(const char *text, struct amount *amount)
{
	amount->is_set = !is_auto(text);
	return !amount->is_set || parse_bytes(text, &amount->bytes);
}

static bool
parse_page_size(const char *text, uint64_t *page_bytes)
{
	uint64_t bytes = VMM_PAGE_AUTO;
	if (!is_auto(text) && (!parse_bytes(text, &bytes) || bytes < 2 * MIB ||
			       bytes > 64 * MIB || (bytes & (bytes - 1)) != 0))
		return false;
	*page_bytes = bytes;
	return true;
}

static bool
parse_switch(const char *text, int *position)
{
	bool is_on;
	if (!parse_flag(text, &is_on))
		return false;
	*position = is_on ? SWITCH_ON : SWITCH_OFF;
	return true;
}

static bool
parse_value(void *field, const struct option_spec *spec, char *text)
{
	switch (spec->type) {
	case OPTION_FRACTION:
		return parse_fraction(text, field) && *(double *)field > 0;
	case OPTION_LIMITS:
		return options_parse_limits(text, field);
	case OPTION_AMOUNT:
		return parse_amount(text, field);
	case OPTION_SIZE_OR_AUTO:
		return parse_size_or_auto(text, field);
	case OPTION_PAGE_SIZE:
		return parse_page_size(text, field);
	case OPTION_WORD:
		return parse_word(text, spec->words, field);
	case OPTION_MILLISECONDS:
		return parse_milliseconds(text, field);
	case OPTION_PATH:
	case OPTION_NAME:
		return parse_trim(text, field, PATH_MAX);
	case OPTION_FLAG:
		return parse_flag(text, field);
	case OPTION_SWITCH:
		return parse_switch(text, field);
	}
	return false;
}

bool
options_parse(struct options *options, const struct option_spec *spec,
	      const char *text, char *error, size_t error_capacity)
{
	char value[PATH_MAX];
	if (!text)
		return true;
	if (parse_trim(text, value, sizeof(value)) &&
	    (!*value ||
	     parse_value((char *)options + spec->offset, spec, value)))
		return true;

	char shown[80];
	snprintf(shown, sizeof(shown), "%s", text);
	for (char *c = shown; *c; c++)
		if ((unsigned char)*c < ' ')
			*c = ' ';
	snprintf(error, error_capacity, "%s=\"%s%s\" is not valid; expected %s",
		 spec->variable, shown,
		 strlen(text) >= sizeof(shown) ? "..." : "", spec->accepted);
	return false;
}

const char *
options_page_name(const struct options *options)
{
	static const char *const names[] = {"2M",  "4M",  "8M",
					    "16M", "32M", "64M"};
	if (options->vmm_page_bytes == VMM_PAGE_AUTO)
		return "auto";
	return names[__builtin_ctzll(options->vmm_page_bytes / (2 * MIB))];
}

const char *
options_growth_name(const struct options *options)
{
	return growth_mode_names[options->growth_mode == GROWTH_UNSET
					 ? GROWTH_AUTO
					 : options->growth_mode];
}

const char *
options_framework_name(const struct options *options)
{
	if (options->framework != MODE_UNSET)
		return framework_mode_names[options->framework];
	/* Scripts expect this word with the other growth modes. */
	return framework_mode_names[options->growth_mode == GROWTH_ELASTIC
					    ? MODE_AUTO
					    : MODE_COOPERATE];
}

int64_t
options_idle_ms(const struct options *options)
{
	return options->idle_ms == IDLE_UNSET ? SHORTEST_IDLE_MS
					      : options->idle_ms;
}

void
options_set_defaults(struct options *options)
{
	memset(options, 0, sizeof(*options));
	options->growth_mode = GROWTH_UNSET;
	options->framework = MODE_UNSET;
	options->idle_ms = IDLE_UNSET;
	options->reclaim_ms = RECLAIM_UNSET;
	options->sleep_ms = SLEEP_MS_UNSET;
	options->log_format = LOG_FORMAT_BY_PATH;
	/* A unit test checks that each of these parses. */
	for (size_t i = 0; i < option_count; i++)
		options_parse(options, &option_table[i],
			      option_table[i].default_value, NULL, 0);
}

bool
options_load(struct options *options, char *(*lookup)(const char *name),
	     char *error, size_t error_capacity)
{
	options_set_defaults(options);
	bool valid = true;
	/* Go on after an error, so that POOL_DISABLE is always read. */
	for (size_t i = 0; i < option_count; i++) {
		const struct option_spec *spec = &option_table[i];
		if (!options_parse(options, spec, lookup(spec->variable), error,
				   valid ? error_capacity : 0))
			valid = false;
	}
	if (options_move_live_pages(options) &&
	    options->growth_mode == GROWTH_UNSET)
		options->growth_mode = GROWTH_ELASTIC;
	return valid;
}

bool
options_will_move_live_pages(char *(*lookup)(const char *name))
{
	const char *sleep_text = lookup("POOL_SLEEP");
	const char *spill_text = lookup("POOL_SPILL");
	int mode;
	struct amount spill;
	return (sleep_text && parse_word(sleep_text, sleep_mode_names, &mode) &&
		mode != SLEEP_OFF) ||
	       (spill_text && parse_amount(spill_text, &spill) &&
		amount_is_above_zero(&spill));
}

/* Whether one insertion, deletion, change or swap turns `a` into `b`. */
static bool
is_one_edit_away(const char *a, const char *b)
{
	while (*a && *a == *b) {
		a++;
		b++;
	}
	if (!*a || !*b)
		return strlen(a) + strlen(b) <= 1;
	return strcmp(a + 1, b) == 0 || strcmp(a, b + 1) == 0 ||
	       strcmp(a + 1, b + 1) == 0 ||
	       (a[0] == b[1] && a[1] == b[0] && strcmp(a + 2, b + 2) == 0);
}

static const char *
without_prefix(const char *name, const char *prefix)
{
	size_t length = strlen(prefix);
	return strncmp(name, prefix, length) == 0 ? name + length : name;
}

const char *
options_near_miss(const char *name, size_t length)
{
	char upper[48] = "";
	if (length >= sizeof(upper))
		return NULL;
	bool changed = false;
	for (size_t i = 0; i < length; i++) {
		bool lower = name[i] >= 'a' && name[i] <= 'z';
		upper[i] = (char)(lower ? name[i] - 'a' + 'A' : name[i]);
		changed |= lower;
	}
	upper[length] = '\0';

	const char *plain = without_prefix(upper, "VRAM");
	const char *guess = NULL;
	for (size_t i = 0; i < option_count; i++) {
		const char *variable = option_table[i].variable;
		if (strcmp(upper, variable) == 0)
			return changed ? variable : NULL;
		if (is_one_edit_away(plain, variable) ||
		    strcmp(without_prefix(plain, "POOL_"), variable) == 0)
			guess = variable;
	}
	return guess;
}

uint64_t
options_limit_bytes(const struct limits *limits, int device)
{
	for (size_t i = 0; i < limits->pair_count; i++)
		if (limits->pairs[i].device == device)
			return limits->pairs[i].bytes;
	return limits->every_bytes;
}

static uint64_t
share_of(double share, uint64_t whole_bytes)
{
	/* 0.3 is a hair under three tenths, which must not cost a page. */
	return min_u64((uint64_t)(share * (double)whole_bytes + 0.01),
		       whole_bytes);
}

uint64_t
options_amount_bytes(const struct amount *amount, uint64_t whole_bytes)
{
	return amount->is_share ? share_of(amount->share, whole_bytes)
				: amount->bytes;
}

uint64_t
options_floor_bytes(const struct options *options, uint64_t cap_bytes)
{
	if (options->backing == BACKING_NONE)
		return 0;
	if (options->floor.is_set)
		return min_u64(options_amount_bytes(&options->floor, cap_bytes),
			       cap_bytes);
	if (options->growth_mode == GROWTH_NAIVE_BEST_FIT)
		return share_of(BEST_FIT_FLOOR_PERCENT / 100.0, cap_bytes);
	return options->growth_mode == GROWTH_FIXED ? cap_bytes : 0;
}

uint64_t
options_group_limit_bytes(const struct options *options, int device,
			  uint64_t total_bytes)
{
	uint64_t bytes = options_limit_bytes(&options->group_limit, device);
	return bytes ? bytes : total_bytes;
}

uint64_t
options_cap_bytes(const struct options *options, int device,
		  uint64_t total_bytes)
{
	uint64_t limit_bytes = options_limit_bytes(&options->limit, device);
	double fraction = options->fraction;
	if (fraction == 0) {
		bool has_floor = options_floor_bytes(options, total_bytes) > 0;
		fraction =
			has_floor && limit_bytes == 0 ? FRACTION_WITH_FLOOR : 1;
	}
	uint64_t cap_bytes = min_u64(
		share_of(fraction, total_bytes),
		options_group_limit_bytes(options, device, total_bytes));
	return limit_bytes ? min_u64(limit_bytes, cap_bytes) : cap_bytes;
}
