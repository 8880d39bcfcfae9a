"""Queued work, captures, contexts, fork and exit are never harmed."""

import pytest


@pytest.mark.parametrize("calls", ["plain", "ordered"])
@pytest.mark.parametrize(
    "job", ["reuse_waits_for_queued_work", "unmapping_waits_for_queued_work"]
)
def test_queued_work_is_waited_for(machine, job, calls, backing, free_mode):
    machine.job(job, calls, POOL_BACKING=backing, POOL_FREE=free_mode, POOL_LIMIT="1G")


@pytest.mark.parametrize(
    "job",
    [
        "a_stream_reuses_its_own_frees_at_once",
        "a_destroyed_streams_work_is_still_waited_for",
        "per_thread_streams_are_told_apart",
        "ordered_blocks_outlive_a_reset",
        "another_thread_may_grow_the_pool_during_a_capture",
    ],
)
def test_stream_order(machine, job):
    machine.job(job, POOL_BACKING="vmm")


def test_a_deferred_free_does_not_wait(machine, backing):
    machine.job(
        "a_deferred_free_does_not_wait", POOL_BACKING=backing, POOL_FREE="deferred"
    )


@pytest.mark.parametrize(
    "job",
    ["a_plain_free_waits_for_the_device", "a_waiting_free_blocks_no_other_thread"],
)
def test_a_synchronous_free(machine, job, backing):
    machine.job(job, POOL_BACKING=backing)


@pytest.mark.parametrize(
    "job",
    ["a_free_waits_for_the_owning_device", "peers_reach_past_future_and_moved_blocks"],
)
def test_two_devices(machine, job, backing, free_mode):
    machine.cards = "4G,4G"
    machine.job(job, POOL_BACKING=backing, POOL_FREE=free_mode, POOL_LIMIT="1G")


@pytest.mark.parametrize("mode", [0, 1, 2], ids=["global", "thread_local", "relaxed"])
def test_a_paused_capture_survives_the_idle_thread(machine, mode, backing):
    machine.job(
        "a_paused_capture_survives_the_idle_thread",
        mode,
        POOL_BACKING=backing,
        POOL_IDLE_MS=10,
        POOL_LOG_INTERVAL_MS=10,
    )


@pytest.mark.parametrize(
    "job",
    [
        "a_relaxed_capture_may_allocate_and_free",
        "a_strict_capture_refuses_cuda_malloc_natively",
        "cached_blocks_do_not_starve_a_capture",
        "a_relaxed_thread_may_allocate_beside_a_capture",
        "a_refusal_in_a_capture_leaves_it_whole",
        "a_joined_stream_may_be_destroyed",
        "a_request_leaves_a_joined_stream_alone",
    ],
)
def test_calls_during_a_capture(machine, job, backing, free_mode):
    machine.job(job, POOL_BACKING=backing, POOL_FREE=free_mode, POOL_LIMIT="1G")


@pytest.mark.parametrize(
    "job",
    [
        "a_capture_into_a_graph_counts",
        "a_refused_capture_does_not_count",
        "a_capture_may_go_on_after_a_failed_end",
        "a_capture_ends_with_its_stream",
        "a_capture_ends_with_its_context",
    ],
)
def test_the_life_of_a_capture(machine, job):
    machine.job(job)


def test_a_capture_begins_only_after_our_wait(machine):
    machine.job(
        "a_capture_begins_only_after_our_wait",
        SIMGPU_DRIVER_VERSION=12040,
        POOL_BACKING="vmm",
        POOL_LOG_INTERVAL_MS=10,
    )


def test_captures_race_idle_passes(machine):
    machine.job("captures_race_idle_passes", POOL_BACKING="vmm", POOL_IDLE_MS=0)


@pytest.mark.parametrize("mode", ["auto_growth", "fixed"])
@pytest.mark.parametrize(
    "job",
    [
        "a_reset_frees_everything_and_the_pool_goes_on",
        "only_the_last_release_ends_the_primary_context",
        "each_context_keeps_its_own_blocks",
        "bad_frees_get_the_drivers_answer",
        "a_plain_block_cannot_be_unmapped",
        "queries_describe_the_callers_block",
    ],
)
def test_contexts_and_pointers(machine, job, backing, mode):
    machine.job(job, POOL_BACKING=backing, GROWTH_MODE=mode, POOL_LIMIT="512M")


def test_a_release_spares_the_neighbours_of_freed_blocks(machine, backing):
    machine.job("a_release_spares_the_neighbours_of_freed_blocks", POOL_BACKING=backing)


def test_a_child_forked_before_cuda_has_its_own_pool_and_summary(machine):
    machine.job(
        "a_child_forked_before_cuda_has_its_own_pool",
        POOL_BACKING="vmm",
        POOL_IDLE_MS=10,
    )
    child, parent = machine.records("summary")
    assert child["pid"] != parent["pid"]
    assert [r["devices"][0]["peak_live_bytes"] >> 20 for r in (child, parent)] == [
        50,
        10,
    ]


def test_a_child_forked_later_neither_hangs_nor_logs(machine, backing):
    machine.job("a_child_forked_later_neither_hangs_nor_logs", POOL_BACKING=backing)
    assert [r["type"] for r in machine.records()] == ["start", "summary"]


def test_exit_during_a_pass_keeps_the_status_and_writes_one_summary(machine):
    delays_ms = range(0, 24, 2)
    for delay in delays_ms:
        machine.job(
            "exit_while_the_pool_is_busy",
            delay,
            status=42,
            POOL_BACKING="vmm",
            POOL_IDLE_MS=0,
        )
    assert len(machine.records("summary")) == len(delays_ms)


@pytest.mark.parametrize(
    "mode",
    [
        {},
        {"POOL_BACKING": "vmm"},
        {"POOL_BACKING": "vmm", "POOL_FREE": "deferred", "GROWTH_MODE": "fixed"},
        {
            "POOL_BACKING": "driver",
            "POOL_FREE": "deferred",
            "GROWTH_MODE": "naive_best_fit",
        },
    ],
    ids=lambda m: "-".join(m.values()) or "default",
)
@pytest.mark.parametrize(
    "size", ["40000:0:8:16", "20000:0:256:1000"], ids=["8_threads", "256_threads"]
)
def test_threads_at_random_corrupt_and_leak_nothing(machine, mode, size):
    machine.cards = "2G,2G"
    machine.job("stress", size, POOL_LIMIT="224M", POOL_IDLE_MS=0, **mode)
