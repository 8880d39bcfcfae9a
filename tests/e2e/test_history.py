"""No call, and no leftover, grows with the job's history."""

import pytest


@pytest.mark.parametrize("kind", ["streams", "threads"])
def test_short_lived_streams_leave_nothing(machine, kind):
    machine.job(
        "short_lived_streams_leave_nothing",
        kind,
        GROWTH_MODE="fixed",
        POOL_LIMIT="1G",
        POOL_IDLE_MS=-1,
    )


def test_a_miss_asks_only_a_few_of_many_busy_streams(machine):
    machine.job(
        "a_miss_asks_only_a_few_of_many_busy_streams",
        POOL_BACKING="vmm",
        POOL_IDLE_MS=-1,
        POOL_PRESSURE=0,
    )
