/* checks.h: the doctor's checks, and what each finds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/uuid.h"

enum verdict {
	VERDICT_PASSED,
	VERDICT_FAILED,
	VERDICT_SKIPPED,
	VERDICT_NOTED,   /* An observation, with no right answer. */
	VERDICT_LENIENT, /* The card allows what the simulator refuses. */
	VERDICT_COUNT,
};

/* The environment of the process that makes a check. */
enum setting {
	SETTING_AS_GIVEN,
	SETTING_NO_POOL,
	SETTING_DRIVER,
	SETTING_VMM,
	SETTING_VMM_DEFERRED,
	SETTING_SLEEP,
};

/* The cap under the last four of those. */
#define CHECKS_CAP_BYTES (UINT64_C(256) << 20)

enum feature {
	FEATURE_VMM = 1 << 0,
	FEATURE_EXPORT = 1 << 1,
	FEATURE_RDMA = 1 << 2,
	FEATURE_POOLS = 1 << 3,
	FEATURE_FENCE = 1 << 4,
	FEATURE_SECOND_CARD = 1 << 5,
	FEATURE_PEER = 1 << 6,
	FEATURE_KERNELS = 1 << 7,
	FEATURE_DEPENDENT_LAUNCH = 1 << 8,
	FEATURE_HOST_PAGES = 1 << 9,
};

#define FEATURE_COUNT 10

/* By the number of the feature's bit. */
extern const struct feature_name {
	const char *id;
	const char *text;
} feature_names[FEATURE_COUNT];

struct check {
	const char *group;
	const char *id;
	enum verdict (*run)(void);
	enum setting setting;
	unsigned needs; /* Features. */
	bool needs_no_card;
	bool ends_worker; /* The next check gets a fresh one. */
};

/* The checks that decide whether the pool may build views, and spill. */
#define CHECKS_VIEWS_GROUP "views"
#define CHECKS_SPILL_GROUP "spill"

extern const struct check checks[];
extern const size_t check_count;

struct card_facts {
	bool is_known;
	bool is_simulated;
	char name[96];
	char uuid[UUID_TEXT_BYTES]; /* Or empty. A report leaves it out. */
	int driver_version;
	int major;
	int minor;
	uint64_t total_bytes;
	uint64_t page_bytes; /* 0 without VMM. */
	unsigned features;
};

/* A call's time for one page of 2 MiB, and for each further one. */
struct latency {
	char name[32];
	bool is_cost; /* The simulator's cost model has an entry by that name.
		       */
	uint64_t first_page_ns;
	uint64_t further_page_ns;
};

#define OUTCOME_MAX_LATENCIES 12

/* It crosses a pipe, so it holds no pointer. */
struct outcome {
	enum verdict verdict;
	char detail[256];
	bool is_workers_last;
	struct card_facts card;
	size_t latency_count;
	struct latency latencies[OUTCOME_MAX_LATENCIES];
};

/* setup.c */
enum verdict setup_preload(void);
enum verdict setup_cap(void);
enum verdict setup_card(void);

/* rules.c */
enum verdict rule_alignment(void);
enum verdict rule_bad_calls(void);
enum verdict rule_free_waits(void);
enum verdict rule_events(void);
enum verdict rule_context_fence(void);
enum verdict rule_pageable_source(void);
enum verdict rule_ranges(void);
enum verdict rule_pages_move(void);
enum verdict rule_mapping_keeps_memory(void);
enum verdict rule_mapping_starts_closed(void);
enum verdict rule_whole_unmapping(void);
enum verdict rule_pages_are_not_native(void);
enum verdict rule_peers(void);
enum verdict rule_pool_trims(void);
enum verdict rule_strict_capture(void);
enum verdict rule_relaxed_capture(void);
enum verdict rule_wait_ruins_capture(void);
enum verdict rule_event_wait_spares_capture(void);
enum verdict rule_ordered_free_of_block(void);
enum verdict rule_graph_reserve(void);
enum verdict rule_reset(void);

/* views.c */
enum verdict views_copies(void);
enum verdict views_fills(void);
enum verdict views_kernels(void);
enum verdict views_two_streams(void);
enum verdict views_dependent_launches(void);
enum verdict views_unmapping(void);

/* spill.c */
enum verdict spill_copies(void);
enum verdict spill_kernels(void);
enum verdict spill_mixed_ranges(void);

/* sleep.c */
enum verdict sleep_read_only_pages(void);
enum verdict sleep_fresh_pages(void);
enum verdict sleep_round_trip(void);
enum verdict sleep_speeds(void);

/* undocumented.c */
enum verdict undocumented_unmapping_waits(void);
enum verdict undocumented_vmm_in_capture(void);
enum verdict undocumented_fence_covers_peers(void);
enum verdict undocumented_copies_across_pages(void);
enum verdict undocumented_copies_across_reservations(void);
enum verdict undocumented_copies_without_access(void);
enum verdict undocumented_page_identity(void);
enum verdict undocumented_prefix_mapping(void);
enum verdict undocumented_null_free(void);
enum verdict undocumented_fork(void);

/* hooks.c */
enum verdict hooks_runtime_allocates(void);
enum verdict hooks_runtime_properties(void);
enum verdict hooks_runtime_entry_point(void);
enum verdict hooks_runtime_zero_size(void);
enum verdict hooks_driver_lookup(void);
enum verdict hooks_untracked_memory(void);

/* ipc.c */
enum verdict ipc_blocks(void);
enum verdict ipc_own_handle(void);
enum verdict ipc_without_pool(void);

/* races.c */
enum verdict race_fills(void);
enum verdict race_kernels(void);

/* latency.c */
enum verdict latency_plain(void);
enum verdict latency_pages(void);
enum verdict latency_page_variants(void);
enum verdict latency_pools(void);
enum verdict latency_fences(void);
