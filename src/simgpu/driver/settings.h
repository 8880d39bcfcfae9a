/* settings.h: the SIMGPU_ variables. A bad value is explained on stderr. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum denial {
	DENY_VMM = 1 << 0,
	DENY_RESERVE = 1 << 1,
	DENY_PEER = 1 << 2,
	DENY_POOLS = 1 << 3,
	DENY_RDMA = 1 << 4,
	DENY_NVML = 1 << 5,
	DENY_ALIASES = 1 << 6,
};

/* The first four are writes that other mappings see only after a wait. */
enum bad_alias {
	BAD_ALIAS_COPIES = 1 << 0,
	BAD_ALIAS_FILLS = 1 << 1,
	BAD_ALIAS_KERNELS = 1 << 2,
	BAD_ALIAS_DEPENDENT = 1 << 3,
	BAD_ALIAS_UNMAPPING = 1 << 4,
};

/* Copies between a card and pinned memory that get their first byte wrong. */
enum bad_copy {
	BAD_COPY_TO_HOST = 1 << 0,
	BAD_COPY_TO_DEVICE = 1 << 1,
};

/* How pages of host memory differ from the newest driver's. */
enum host_pages {
	HOST_PAGES_NUMA = 1 << 0, /* Each must name a node. */
	HOST_PAGES_ABSENT = 1 << 1,
	HOST_PAGES_REFUSED = 1 << 2,
	HOST_PAGES_CRASH = 1 << 3,
	HOST_PAGES_UNREACHABLE = 1 << 4,
};

/* Each field is written once, before any call that reads it can succeed. */
struct settings {
	/* Read at the first call of any kind. */
	int driver_version;
	/* Read by cuInit, or by NVML before it. */
	int card_count;
	uint64_t *card_bytes;
	int compute_major;
	unsigned denied;
	unsigned bad_aliases;
	unsigned host_pages;
	uint64_t max_reservation_bytes;
	uint64_t page_cache_bytes;
	uint64_t spill_bytes;
	uint64_t context_bytes;
	uint64_t library_bytes;
	uint64_t module_bytes;
	uint64_t function_bytes;
	uint64_t graph_bytes;
	uint64_t not_ready_period;
	uint64_t bus_bytes_per_s;
	unsigned bad_copies;
	bool is_integrated;
	bool limits_take_memory;
	bool vmm_waits;
	bool reuses_contexts;
	bool in_background;
	char *state_folder;
	char *stats_path;
};

extern struct settings settings;

/* These return whether every value was good. */
bool settings_read_early(void);
bool settings_read(void);

/*
 * Calls `accept` on each comma-separated item of `list`, without the spaces
 * around it. Returns false at the first item that is refused.
 */
bool settings_each_item(const char *list, bool (*accept)(char *item));

/* The same for a variable, if it is set; a refusal prints `expected`. */
bool settings_read_list(const char *name, bool (*accept)(char *item),
			const char *expected);

/* Accepts digits only. */
bool settings_parse_number(const char *text, uint64_t *number);
