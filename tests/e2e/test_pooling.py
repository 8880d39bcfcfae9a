"""Reuse, growth modes, defragmentation, giving back and fallbacks."""

import pytest

MIB = 1 << 20
FIXED_4G = {"GROWTH_MODE": "fixed", "POOL_LIMIT": "4G"}


@pytest.mark.parametrize("backing", ["auto", "driver"])
def test_a_checkerboard_is_defragmented_when_idle(machine, backing):
    machine.job(
        "checkerboard_is_defragmented_when_idle",
        "logged",
        POOL_BACKING=backing,
        POOL_LOG_LEVEL="events",
        POOL_LOG_INTERVAL_MS=10,
        **FIXED_4G,
    )
    record = next(r for r in machine.records("defrag") if r["trigger"] == "idle")
    assert record["before"]["fragmentation_percent"] > 70
    assert record["after"]["fragmentation_percent"] < 5
    assert record["after"]["live_bytes"] == record["before"]["live_bytes"]


def test_a_checkerboard_is_defragmented_without_idling(machine, backing, free_mode):
    machine.job(
        "checkerboard_is_defragmented_on_demand",
        POOL_BACKING=backing,
        POOL_FREE=free_mode,
        POOL_IDLE_MS=-1,
        **FIXED_4G,
    )


def test_a_checkerboard_of_large_pages_is_defragmented(machine):
    machine.job(
        "checkerboard_is_defragmented_when_idle", POOL_VMM_PAGE="32 MiB", **FIXED_4G
    )
    machine.job(
        "checkerboard_is_defragmented_on_demand", POOL_VMM_PAGE="32M", **FIXED_4G
    )
    assert not machine.messages()


def test_a_page_too_large_for_the_cap_shrinks_with_a_warning(machine):
    machine.job(
        "alternating_workloads_do_not_drift",
        POOL_BACKING="vmm",
        POOL_VMM_PAGE="64M",
        POOL_LIMIT="72M",
    )
    assert "uses pages of 4.0 MiB" in machine.messages()


def test_a_program_can_defragment_and_release(machine):
    machine.job("checkerboard_is_defragmented_when_asked", POOL_IDLE_MS=-1, **FIXED_4G)


@pytest.mark.parametrize(
    ("mode", "floor_mib"),
    [("auto_growth", 0), ("naive_best_fit", 700), ("fixed", 1000)],
)
def test_each_growth_mode_takes_and_keeps_its_floor(machine, backing, mode, floor_mib):
    machine.job(
        "floor_is_taken_at_first_and_kept",
        floor_mib,
        GROWTH_MODE=mode,
        POOL_BACKING=backing,
        POOL_LIMIT="1000M",
        POOL_IDLE_MS=100,
    )


def test_the_floor_is_lent_to_other_routes_and_taken_back(machine, backing):
    machine.job(
        "floor_is_lent_and_taken_back",
        GROWTH_MODE="fixed",
        POOL_BACKING=backing,
        POOL_LIMIT="1G",
        POOL_IDLE_MS=50,
    )


def test_a_floor_that_the_card_cannot_give_is_a_warning(machine):
    with machine.paused_job("hold_memory", 20 * 1024, POOL_LOG_LEVEL="off"):
        machine.job("use_a_little_memory", GROWTH_MODE="fixed")
    assert "could give only" in machine.messages()
    assert machine.device()["peak_held_bytes"] < 4096 * MIB, "no headroom was left"


def test_an_idle_job_gives_its_free_memory_to_a_second_process(machine, backing):
    with machine.paused_job(
        "free_most_and_go_quiet", POOL_BACKING=backing, POOL_IDLE_MS=200
    ):
        machine.job("watch_the_card", 1024, preload=[])


def test_a_job_that_never_idles_keeps_its_free_memory(machine, backing):
    with machine.paused_job(
        "free_most_and_go_quiet",
        POOL_BACKING=backing,
        POOL_IDLE_MS=-1,
        POOL_LOG_INTERVAL_MS=100,
    ):
        # The background thread writes these, over twice the default idle time.
        wanted = len(machine.records("sample")) + 22
        machine.wait_for(lambda: len(machine.records("sample")) >= wanted)
        machine.job("watch_the_card", 4096, preload=[])


def test_a_device_with_pending_work_is_not_idle(machine):
    machine.job(
        "pending_work_is_not_idle",
        POOL_BACKING="vmm",
        POOL_IDLE_MS=10,
        POOL_LOG_INTERVAL_MS=10,
    )


def test_the_drivers_own_pool_is_trimmed_when_idle(machine):
    machine.job("the_drivers_pool_is_trimmed_when_idle", POOL_IDLE_MS=10)


def test_warm_stream_ordered_pairs_never_allocate_map_or_wait(machine):
    machine.job(
        "warm_ordered_pairs_stay_out_of_the_driver", POOL_BACKING="vmm", POOL_IDLE_MS=-1
    )


@pytest.mark.parametrize(("mode", "waits"), [("deferred", 0), ("sync", 1)])
def test_warm_plain_pairs_make_only_the_wait_that_was_asked_for(
    machine, backing, mode, waits
):
    machine.job(
        "warm_plain_pairs_stay_out_of_the_driver",
        waits,
        POOL_BACKING=backing,
        POOL_FREE=mode,
        POOL_IDLE_MS=-1,
    )


def test_a_jobs_own_empty_cache_frees_the_card(machine):
    machine.job("one_off_sizes_go_straight_back", POOL_IDLE_MS=-1)


def test_the_cache_of_recurring_sizes_is_bounded(machine):
    machine.job("the_cache_of_recurring_sizes_is_bounded", POOL_IDLE_MS=-1)


def test_alternating_workloads_return_to_their_baseline(machine, backing):
    machine.job(
        "alternating_workloads_do_not_drift", POOL_BACKING=backing, POOL_LIMIT="72M"
    )


def test_odd_sizes_work_and_small_blocks_share_pages(machine, backing):
    machine.job("odd_sizes_work_and_small_blocks_share_pages", POOL_BACKING=backing)


@pytest.mark.parametrize(
    ("denied", "reason"),
    [("vmm", "no virtual memory"), ("reserve", "reserves no addresses")],
)
def test_a_card_without_vmm_falls_back_and_says_why(machine, denied, reason):
    machine.job(
        "checkerboard_is_defragmented_on_demand",
        SIMGPU_DENY=denied,
        POOL_IDLE_MS=-1,
        **FIXED_4G,
    )
    assert machine.device()["backing"] == "driver"
    assert reason in machine.messages()


def test_a_refused_rdma_flag_is_dropped(machine):
    machine.job("use_a_little_memory", SIMGPU_DENY="rdma", POOL_BACKING="vmm")
    assert "without RDMA" in machine.messages()


def test_little_address_space_is_enough(machine):
    machine.job(
        "use_a_little_memory", SIMGPU_MAX_RESERVATION="1G", GROWTH_MODE="naive_best_fit"
    )
    assert machine.device()["backing"] == "vmm"
    assert machine.device()["peak_held_bytes"] > 15000 * MIB


def test_an_old_driver_still_defragments_and_frees_safely(machine):
    old = {"SIMGPU_DRIVER_VERSION": 12040, "POOL_FREE": "deferred"}
    machine.jobs = min(machine.programs.glob("jobs1[0-9]"))
    if machine.jobs.name != "jobs12":
        pytest.skip("needs the CUDA 12 headers")
    machine.job("checkerboard_is_defragmented_when_idle", **old, **FIXED_4G)
    machine.job("reuse_waits_for_queued_work", POOL_BACKING="vmm", **old)
    assert "12.5" in machine.messages()


def test_auto_keeps_cuda_malloc_native_without_peer_access(machine):
    machine.cards = "4G,4G"
    machine.job("use_a_little_memory", GROWTH_MODE="fixed", SIMGPU_DENY="peer")
    assert machine.device()["backing"] == "driver"
    assert "peer access" in machine.messages()


def test_auto_keeps_cuda_malloc_native_under_mpi(machine):
    machine.job(
        "load_a_library_first", machine.programs / "libmpi_lookalike.so", **FIXED_4G
    )
    assert machine.device()["backing"] == "driver"
    assert "libmpi" in machine.messages()


def test_loading_mpi_later_is_a_warning(machine):
    mpi = machine.programs / "libmpi_lookalike.so"
    with machine.paused_job("load_a_library_later", mpi, **FIXED_4G):
        machine.wait_for(lambda: "POOL_BACKING=driver" in machine.messages())


def test_takeover_warns_of_a_transport_library(machine):
    mpi = machine.programs / "libmpi_lookalike.so"
    machine.job("load_a_library_first", mpi)
    assert "libmpi" not in machine.messages()
    machine.job("load_a_library_first", mpi, POOL_FRAMEWORK="takeover")
    assert "POOL_FRAMEWORK=cooperate" in machine.messages()
