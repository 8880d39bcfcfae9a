"""Whatever fails, the error is clean, nothing leaks, and the next call works."""

import pytest

MODES = [
    {},
    {"POOL_BACKING": "vmm"},
    {"POOL_BACKING": "vmm", "POOL_FREE": "deferred", "GROWTH_MODE": "naive_best_fit"},
    {
        "POOL_BACKING": "driver",
        "POOL_FREE": "deferred",
        "GROWTH_MODE": "naive_best_fit",
    },
]
SWEEP = {"POOL_LIMIT": "64M", "POOL_IDLE_MS": -1}
OUT_OF_MEMORY, UNKNOWN = 2, 999

slow_to_start = pytest.mark.unsanitized("a sanitized process takes long to start")
each_mode = pytest.mark.parametrize(
    "mode", MODES, ids=lambda m: "-".join(m.values()) or "default"
)


@each_mode
@pytest.mark.parametrize(
    "code", [OUT_OF_MEMORY, pytest.param(UNKNOWN, marks=slow_to_start)]
)
def test_each_driver_call_may_fail(machine, mode, code):
    stride = 5 if machine.is_sanitized else 1
    machine.job(
        "each_driver_call_fails_in_turn",
        f"{code}:{stride}",
        POOL_LOG_LEVEL="off",
        **SWEEP,
        **mode,
    )


@each_mode
@pytest.mark.unsanitized("a sanitizer has its own malloc")
def test_each_host_allocation_may_fail(machine, mode):
    preload = [machine.library, machine.programs / "libhost_failure.so"]
    machine.job("each_host_allocation_fails_in_turn", preload=preload, **SWEEP, **mode)


def test_a_full_disk_does_not_harm_the_job(machine):
    machine.job("use_a_little_memory", POOL_LOG="/dev/full", POOL_LOG_LEVEL="debug")
    with open("/dev/full", "w") as full:
        machine.job("use_a_little_memory", POOL_LOG=None, options={"stderr": full})


@pytest.mark.unsanitized("a sanitizer's runtime writes a file itself")
def test_a_limit_on_file_size_does_not_kill_the_job(machine):
    script = f"ulimit -f 0; exec {machine.jobs} use_a_little_memory"
    machine.run("sh", "-c", script, SIMGPU_STATE=None, POOL_TRACE="trace.csv")


def test_closed_standard_streams_do_not_harm_the_job(machine):
    script = f"exec {machine.jobs} use_a_little_memory <&- >&- 2>&-"
    machine.run("sh", "-c", script, POOL_LOG=None, POOL_LOG_LEVEL="debug")
