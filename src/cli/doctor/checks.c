#include "cli/doctor/checks.h"

const struct feature_name feature_names[FEATURE_COUNT] = {
	{"vmm", "virtual memory management"},
	{"export", "export of mapped memory"},
	{"rdma", "RDMA on mapped memory"},
	{"pools", "stream-ordered allocation"},
	{"fence", "context fences (CUDA 12.5)"},
	{"second_card", "a second card"},
	{"peer", "peer access"},
	{"kernels", "kernels that compute"},
	{"dependent_launch",
	 "programmatic dependent launch (compute capability 9)"},
	{"host_pages", "mapped host memory (CUDA 12.2)"},
};

#define VMM FEATURE_VMM
#define POOLS FEATURE_POOLS

/* clang-format off */
#define ROW(in_group, name, function, in_setting, ...) \
	{.group = (in_group), .id = (name), .run = (function), .setting = (in_setting), .needs = __VA_ARGS__}
#define RULE(...) RULE_IN("rules", __VA_ARGS__)
#define QUESTION(...) RULE_IN("questions", __VA_ARGS__)
#define VIEWS(...) RULE_IN(CHECKS_VIEWS_GROUP, __VA_ARGS__)
#define SPILL(name, function) RULE_IN(CHECKS_SPILL_GROUP, name, function, VMM | FEATURE_HOST_PAGES)
#define LATENCY(...) RULE_IN("latency", __VA_ARGS__)
#define RULE_IN(in_group, name, function, ...) ROW(in_group, name, function, SETTING_NO_POOL, __VA_ARGS__)
#define ENDS_WORKER .ends_worker = true

/* Adjacent checks with one setting share a process. */
const struct check checks[] = {
	ROW("setup", "preload", setup_preload, SETTING_AS_GIVEN, 0, .needs_no_card = true),
	ROW("setup", "cap", setup_cap, SETTING_AS_GIVEN, 0),
	ROW("setup", "card", setup_card, SETTING_NO_POOL, 0),

	LATENCY("plain_calls", latency_plain, 0),
	LATENCY("page_calls", latency_pages, VMM),
	LATENCY("page_variants", latency_page_variants, VMM),
	LATENCY("pool_calls", latency_pools, POOLS),
	LATENCY("fences", latency_fences, 0),

	RULE("blocks_align_to_512_bytes", rule_alignment, 0),
	RULE("bad_calls_are_invalid_values", rule_bad_calls, 0),
	RULE("a_free_waits_for_queued_work", rule_free_waits, 0),
	RULE("an_event_covers_its_stream", rule_events, 0),
	RULE("a_fence_covers_its_context", rule_context_fence, FEATURE_FENCE),
	RULE("a_pageable_source_is_read_at_once", rule_pageable_source, 0),
	RULE("ranges_describe_the_allocation", rule_ranges, 0),
	RULE("pages_keep_their_data_when_moved", rule_pages_move, VMM),
	RULE("a_mapping_keeps_its_memory", rule_mapping_keeps_memory, VMM),
	RULE("a_mapping_starts_with_no_access", rule_mapping_starts_closed, VMM),
	RULE("mappings_are_unmapped_whole", rule_whole_unmapping, VMM),
	RULE("pages_lack_ipc_and_sync_memops", rule_pages_are_not_native, VMM),
	RULE("the_default_pool_trims_at_a_wait", rule_pool_trims, POOLS),
	RULE("a_strict_capture_forbids_allocation", rule_strict_capture, 0),
	RULE("a_relaxed_thread_may_allocate", rule_relaxed_capture, 0),
	RULE("a_context_wait_ruins_a_capture", rule_wait_ruins_capture, 0),
	RULE("an_event_wait_spares_a_capture", rule_event_wait_spares_capture, 0),
	RULE("an_ordered_free_gives_a_block_back", rule_ordered_free_of_block, POOLS),
	RULE("graphs_draw_on_a_reserve", rule_graph_reserve, POOLS),
	RULE("ipc_opens_are_counted", ipc_blocks, 0),
	RULE("a_process_cannot_open_its_own_handle", ipc_own_handle, 0),
	RULE("peers_reach_past_blocks_and_granted_pages", rule_peers, FEATURE_PEER | VMM),
	RULE("a_reset_frees_blocks_but_not_pages", rule_reset, VMM, ENDS_WORKER),

	VIEWS("aliases_agree_after_copies", views_copies, VMM),
	VIEWS("aliases_agree_after_fills", views_fills, VMM),
	VIEWS("aliases_agree_after_kernels", views_kernels, VMM),
	VIEWS("aliases_agree_across_streams", views_two_streams, VMM),
	VIEWS("aliases_agree_after_dependent_launches", views_dependent_launches, VMM | FEATURE_DEPENDENT_LAUNCH),
	VIEWS("an_alias_outlives_the_other", views_unmapping, VMM),

	SPILL("copies_reach_host_pages", spill_copies),
	SPILL("kernels_reach_host_pages", spill_kernels),
	SPILL("one_range_mixes_card_and_host", spill_mixed_ranges),

	RULE_IN("sleep", "read_only_pages_can_be_copied", sleep_read_only_pages, VMM),
	RULE_IN("sleep", "are_fresh_pages_uniform", sleep_fresh_pages, VMM),
	ROW("sleep", "blocks_and_graphs_outlast_a_sleep", sleep_round_trip, SETTING_SLEEP, VMM | FEATURE_FENCE),
	ROW("sleep", "speed_of_sleep_and_wake", sleep_speeds, SETTING_SLEEP, VMM | FEATURE_FENCE),

	QUESTION("does_unmapping_wait", undocumented_unmapping_waits, VMM),
	QUESTION("vmm_calls_during_a_capture", undocumented_vmm_in_capture, VMM),
	QUESTION("context_and_id_of_pages", undocumented_page_identity, VMM),
	QUESTION("mapping_a_prefix", undocumented_prefix_mapping, VMM),
	QUESTION("freeing_null", undocumented_null_free, 0),
	QUESTION("calls_after_a_fork", undocumented_fork, 0),
	QUESTION("copies_across_pages", undocumented_copies_across_pages, VMM),
	QUESTION("copies_across_reservations", undocumented_copies_across_reservations, VMM),
	QUESTION("does_a_fence_cover_peers", undocumented_fence_covers_peers, FEATURE_PEER | FEATURE_FENCE),
	QUESTION("copies_without_peer_access", undocumented_copies_without_access, FEATURE_SECOND_CARD | VMM, ENDS_WORKER),

	ROW("hooks", "the_runtime_allocates_through_us", hooks_runtime_allocates, SETTING_DRIVER, 0),
	ROW("hooks", "device_properties_show_the_cap", hooks_runtime_properties, SETTING_DRIVER, 0),
	ROW("hooks", "the_runtimes_entry_points_are_ours", hooks_runtime_entry_point, SETTING_DRIVER, 0),
	ROW("hooks", "the_driver_gives_its_own_functions", hooks_driver_lookup, SETTING_DRIVER, 0),
	ROW("hooks", "allocating_zero_bytes", hooks_runtime_zero_size, SETTING_DRIVER, 0),
	ROW("hooks", "memory_that_cublas_takes_unseen", hooks_untracked_memory, SETTING_DRIVER, 0, ENDS_WORKER),

	ROW("pool", "driver_ipc", ipc_blocks, SETTING_DRIVER, 0),
	ROW("pool", "a_reader_without_the_pool_is_refused", ipc_without_pool, SETTING_DRIVER, 0),
	ROW("pool", "driver_races_fills", race_fills, SETTING_DRIVER, 0),
	ROW("pool", "driver_races_kernels", race_kernels, SETTING_DRIVER, FEATURE_KERNELS),
	ROW("pool", "vmm_ipc", ipc_blocks, SETTING_VMM, VMM | FEATURE_EXPORT),
	ROW("pool", "vmm_races_fills", race_fills, SETTING_VMM, VMM),
	ROW("pool", "vmm_races_kernels", race_kernels, SETTING_VMM, VMM | FEATURE_KERNELS),
	ROW("pool", "deferred_races_fills", race_fills, SETTING_VMM_DEFERRED, VMM | FEATURE_FENCE),
	ROW("pool", "deferred_races_kernels", race_kernels, SETTING_VMM_DEFERRED, VMM | FEATURE_FENCE | FEATURE_KERNELS),
};
/* clang-format on */

const size_t check_count = sizeof(checks) / sizeof(*checks);
