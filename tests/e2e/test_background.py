"""The background thread never makes the job wait, and learns when to idle."""

import re

import pytest


@pytest.mark.parametrize("busy_device", [0, 1], ids=["own card", "peer"])
@pytest.mark.parametrize(
    "settings",
    [
        {"POOL_IDLE_MS": -1},
        {"POOL_IDLE_MS": 10, "POOL_PRESSURE": 0},
        {"POOL_IDLE_MS": 10, "SIMGPU_DRIVER_VERSION": 12040},
    ],
    ids=["pressure", "idle", "old driver"],
)
def test_nothing_is_freed_while_work_is_pending(machine, settings, busy_device):
    machine.cards = "24G,24G"
    machine.job("cached_blocks_stay_while_work_is_pending", busy_device, **settings)


@pytest.mark.parametrize("busy_device", [0, 1], ids=["own card", "peer"])
def test_no_idle_pass_runs_while_work_is_pending(machine, busy_device):
    machine.cards = "24G,24G"
    machine.job(
        "free_pages_stay_while_work_is_pending",
        busy_device,
        POOL_BACKING="vmm",
        POOL_IDLE_MS=10,
        POOL_LOG_INTERVAL_MS=10,
    )


@pytest.mark.parametrize(
    ("calls", "settings"),
    [("plain", {"POOL_BACKING": "vmm"}), ("ordered", {"GROWTH_MODE": "elastic"})],
)
def test_memory_that_is_soon_retaken_puts_off_the_next_pass(machine, calls, settings):
    machine.job(
        "two_bursts_with_an_idle_pass_between",
        calls,
        POOL_LOG_LEVEL="events",
        **settings,
    )
    (learnt,) = machine.records("message")
    delay_s = float(re.search(r"now waits (\S+) s for an idle", learnt["text"])[1])
    assert delay_s >= 2
    # A slow machine can only make the pass later.
    last_pass = machine.records("defrag")[-1]
    assert last_pass["trigger"] == "idle"
    assert last_pass["elapsed_seconds"] - learnt["elapsed_seconds"] > delay_s * 0.75
