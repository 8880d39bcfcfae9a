"""Whatever happens at any point of a sleep or a wake, no byte is lost."""

import pytest
from support import self_sleep

SWEEP = {"POOL_LIMIT": "10M", "POOL_OVERHEAD": 0, "POOL_IDLE_MS": -1}


def sweep(machine, job, mishap, **settings):
    """Gives the number of points."""
    machine.cards = "1G,1G"
    if mishap == "host_failure":
        settings["preload"] = [machine.library, machine.programs / "libhost_failure.so"]
    stride = 13 if machine.is_sanitized else 1
    return self_sleep.run(machine, job, f"{mishap}:{stride}", **SWEEP, **settings)


host_failure = pytest.param(
    "host_failure", marks=pytest.mark.unsanitized("a sanitizer has its own malloc")
)


@pytest.mark.parametrize(
    "mishap",
    [
        "shortage",
        "error",
        "lasting_error",
        "outage",
        host_failure,
        "call",
        "free",
        "reset",
        "fork",
    ],
)
def test_a_job_goes_on_after_a_mishap_at_each_point(machine, mishap):
    count = sweep(machine, "a_mishap_at_each_point", mishap, POOL_LOG_LEVEL="off")
    assert count > (8 if mishap == "host_failure" else 80)


@pytest.mark.parametrize(
    "mishap", ["shortage", "outage", host_failure, "exit", "sigterm", "sigkill"]
)
def test_a_mishap_at_each_point_of_a_first_sleep(machine, mishap):
    group = {"POOL_GROUP": "all", "POOL_GROUP_LIMIT": "10M"}
    count = sweep(machine, "a_mishap_at_each_point_of_a_first_sleep", mishap, **group)
    assert count > (5 if mishap == "host_failure" else 50)
    if mishap in ("exit", "sigterm"):
        assert len(machine.records("summary")) == len(machine.records("start"))
