"""The background thread never makes the job wait."""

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
