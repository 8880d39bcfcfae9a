/* options.h: the one table of settings, and the values that it yields. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/message.h"

/* The exit status for a bad setting: EX_CONFIG. */
#define OPTIONS_EXIT_STATUS 78

/* How many `device=size` pairs one variable may list. */
#define OPTIONS_MAX_PAIRS 256

/* The cap of a job that has a floor, but no fraction and no limit. */
#define FRACTION_WITH_FLOOR 0.9

enum growth_mode {
	GROWTH_UNSET = -1, /* As GROWTH_AUTO, but frameworks are left alone. */
	GROWTH_AUTO,
	GROWTH_NAIVE_BEST_FIT,
	GROWTH_FIXED,
	GROWTH_ELASTIC,
};

enum backing_choice {
	BACKING_AUTO,
	BACKING_DRIVER,
	BACKING_VMM,
	BACKING_NONE,
};

enum free_mode {
	FREE_SYNC,
	FREE_DEFERRED,
};

enum framework_mode {
	MODE_UNSET = -1, /* As MODE_AUTO. */
	MODE_COOPERATE,
	MODE_TAKEOVER,
	MODE_IGNORE,
	MODE_AUTO,
};

/* POOL_IDLE_MS is not set, so the delay learns from the job. */
#define IDLE_UNSET (-2)

/* POOL_RECLAIM_MS is not set, so the growth mode decides. */
#define RECLAIM_UNSET (-2)

/* POOL_VMM_PAGE=auto: each device's cap decides. */
#define VMM_PAGE_AUTO 0

/* Each mode allows what those before it do. */
enum sleep_mode {
	SLEEP_OFF,
	SLEEP_MANUAL,
	SLEEP_AUTO,
	SLEEP_PREEMPT,
};

/* POOL_SLEEP_MS is not set, so the timeout learns from the job. */
#define SLEEP_MS_UNSET (-2)
#define SLEEP_SHORTEST_MS 60000

enum priority {
	PRIORITY_LOW,
	PRIORITY_NORMAL,
	PRIORITY_HIGH,
};

enum switch_position {
	SWITCH_UNSET,
	SWITCH_OFF,
	SWITCH_ON,
};

enum log_format {
	LOG_FORMAT_BY_PATH = -1,
	LOG_FORMAT_TEXT,
	LOG_FORMAT_JSON,
};

/* Bytes, or a share of something. */
struct amount {
	bool is_set;
	bool is_share;
	double share;
	uint64_t bytes;
};

static inline bool
amount_is_above_zero(const struct amount *amount)
{
	return amount->is_share ? amount->share > 0 : amount->bytes > 0;
}

/* One size for every device, or sizes for some. 0 is no limit. */
struct limits {
	uint64_t every_bytes;
	size_t pair_count;
	struct {
		int device;
		uint64_t bytes;
	} pairs[OPTIONS_MAX_PAIRS];
};

static inline bool
limits_are_set(const struct limits *limits)
{
	return limits->every_bytes > 0 || limits->pair_count > 0;
}

/* Words are stored as ints, each holding the enum that its comment names. */
struct options {
	double fraction; /* 0 when unset. */
	struct limits limit;
	struct amount overhead; /* Unset for auto. Never a share. */
	int growth_mode;        /* enum growth_mode */
	struct amount floor;
	int backing;             /* enum backing_choice */
	uint64_t vmm_page_bytes; /* Or VMM_PAGE_AUTO. */
	int vmm_views;           /* enum switch_position */
	int free_mode;           /* enum free_mode */
	int64_t idle_ms;         /* Read it with options_idle_ms(). */
	struct amount pressure;
	int framework; /* enum framework_mode */
	int64_t reclaim_ms;
	int sleep_mode; /* enum sleep_mode */
	int priority;   /* enum priority */
	int64_t sleep_ms;
	int64_t wake_timeout_ms;
	struct amount spill;
	struct amount host_limit; /* Unset for auto. Never a share. */
	bool stacks;
	char log[PATH_MAX];
	int log_format; /* enum log_format */
	int log_level;  /* enum message_level */
	int64_t log_interval_ms;
	char trace[PATH_MAX];
	char state_dir[PATH_MAX];
	char group[PATH_MAX];
	struct limits group_limit;
	bool disable;
};

enum option_type {
	OPTION_FRACTION,
	OPTION_LIMITS,
	OPTION_AMOUNT,
	OPTION_SIZE_OR_AUTO,
	OPTION_PAGE_SIZE,
	OPTION_WORD,
	OPTION_MILLISECONDS,
	OPTION_PATH,
	OPTION_NAME,
	OPTION_FLAG,   /* Off unless set. Its flag needs no value. */
	OPTION_SWITCH, /* On, off or unset. */
};

struct option_spec {
	const char *variable; /* "POOL_FRACTION" */
	const char *flag;     /* "fraction", for the command. */
	enum option_type type;
	size_t offset;            /* Into struct options. */
	const char *const *words; /* For OPTION_WORD, NULL-terminated. */
	/* A setting has one of these two. */
	const char *default_value; /* Parsed like a value of the user's. */
	const char *when_unset; /* Words for a default that no value spells. */
	const char *accepted;
	const char *help;
};

static inline const char *
option_default_text(const struct option_spec *spec)
{
	return spec->default_value ? spec->default_value : spec->when_unset;
}

/* After a change, `ninja -C build update-docs` brings the manual up to date. */
extern const struct option_spec option_table[];
extern const size_t option_count;

extern const char *const growth_mode_names[];
extern const char *const backing_names[];
extern const char *const free_mode_names[];
extern const char *const framework_mode_names[];
extern const char *const level_names[];
extern const char *const sleep_mode_names[];
extern const char *const priority_names[];

static inline bool
options_allow_spill(const struct options *options)
{
	return amount_is_above_zero(&options->spill);
}

/* Whether live pages may move, which needs the call gate and mapped memory. */
static inline bool
options_move_live_pages(const struct options *options)
{
	return options->sleep_mode != SLEEP_OFF || options_allow_spill(options);
}

static inline bool
options_allow_paging(const struct options *options)
{
	return options->framework == MODE_UNSET ||
	       options->framework == MODE_AUTO;
}

/* The words that the log gives for these settings, even if unset. */
const char *options_page_name(const struct options *options);
const char *options_growth_name(const struct options *options);
const char *options_framework_name(const struct options *options);

/* The idle delay before anything is learnt, or -1 for never. */
int64_t options_idle_ms(const struct options *options);

void options_set_defaults(struct options *options);

/*
 * Stores one value. NULL or empty text changes nothing. On failure `error`
 * names the variable, the value and what is accepted.
 */
bool options_parse(struct options *options, const struct option_spec *spec,
		   const char *text, char *error, size_t error_capacity);

/* Sets the defaults, then parses what `lookup` (as getenv) gives. */
bool options_load(struct options *options, char *(*lookup)(const char *name),
		  char *error, size_t error_capacity);

/* As options_move_live_pages(), before the settings are loaded. */
bool options_will_move_live_pages(char *(*lookup)(const char *name));

/* The variable that `name` looks like a slip for, or NULL. */
const char *options_near_miss(const char *name, size_t length);

/* The cap, the group's limit and the floor on one card. */
uint64_t options_cap_bytes(const struct options *options, int device,
			   uint64_t total_bytes);
uint64_t options_group_limit_bytes(const struct options *options, int device,
				   uint64_t total_bytes);
uint64_t options_floor_bytes(const struct options *options, uint64_t cap_bytes);

/* Reads sizes as POOL_LIMIT has them, and overwrites the text. */
bool options_parse_limits(char *text, struct limits *limits);

uint64_t options_limit_bytes(const struct limits *limits, int device);
uint64_t options_amount_bytes(const struct amount *amount,
			      uint64_t whole_bytes);
