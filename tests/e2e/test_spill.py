"""POOL_SPILL: host pages for what the card lacks, and their way back."""

import json
import shutil
import signal

import pytest

MIB = 1 << 20
FAILED = 70
WARNING = "has spilled to the host, where it is much slower"
HINT = "run vrampool doctor"
CHECKS = {
    "copies_reach_host_pages",
    "kernels_reach_host_pages",
    "one_range_mixes_card_and_host",
}
needs_doctor = pytest.mark.unsanitized(
    "the doctor's workers replace the preloads, and start too slowly"
)


@pytest.fixture
def run(machine):
    """Runs a job on a card of 256 MiB that may spill 32, and gives its warnings."""
    machine.cards = "256M"

    def run_job(*job, **settings):
        machine.log.unlink(missing_ok=True)
        machine.job(*job, **{"POOL_SPILL": "32M", "POOL_FRACTION": 1, **settings})
        return machine.messages()

    return run_job


@pytest.fixture
def start(machine, start_member):
    """Starts a member on a card of 256 MiB."""
    machine.cards = "256M"

    def start_sleeper(**settings):
        return start_member("sleeper", **{"POOL_FRACTION": 1, **settings})

    return start_sleeper


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("plain", {"SIMGPU_CARDS": "4G"}),
        ("ordered", {"SIMGPU_CARDS": "4G"}),
        ("plain", {"POOL_LIMIT": "4G", "POOL_SPILL": "25%"}),
        ("plain", {"POOL_GROUP": "team", "POOL_GROUP_LIMIT": "4G"}),
    ],
    ids=["card", "ordered", "cap", "group"],
)
def test_half_a_gib_spills_and_two_are_refused(machine, kind, settings):
    job = "half_a_gib_spills_and_two_are_refused"
    machine.job(job, kind, **{"POOL_SPILL": "1G", **settings})
    assert machine.messages().count(WARNING) == 1
    assert HINT in machine.messages()
    device = machine.device()
    assert 512 * MIB <= device["peak_spilled_bytes"] <= 560 * MIB
    assert device["spilled_bytes"] == 0
    assert device["peak_held_bytes"] <= 4096 * MIB
    assert machine.records("oom")[0]["requested_bytes"] == 6144 * MIB


@pytest.mark.parametrize(
    "job",
    [
        "our_own_free_memory_comes_before_a_spill",
        "a_request_for_what_was_said_to_be_free_does_not_spill",
        "a_reset_releases_spilled_pages",
        "spilled_pages_come_back_under_a_busy_job",
        "a_dma_buf_brings_a_block_back",
        "a_failed_return_loses_no_byte",
        "threads_spill_export_and_free_at_once",
    ],
)
def test_spill(run, job):
    assert WARNING in run(job)


@pytest.mark.parametrize(
    "job",
    ["a_spilled_block_is_device_memory", "a_multicast_object_brings_a_block_back"],
)
def test_spill_beside_a_second_card(run, job):
    assert WARNING in run(job, SIMGPU_CARDS="128M,128M")


def test_an_export_brings_a_block_back_or_says_why_not(run):
    # Under this pressure nothing comes back by itself.
    messages = run("two_threads_export_spilled_blocks", POOL_PRESSURE="256M")
    assert messages.count("cannot export a block") == 1
    assert "cannot come back because there is no room for it" in messages


def test_an_export_does_not_give_way_to_other_threads(run):
    messages = run("an_export_outlasts_another_threads_release", POOL_PRESSURE="256M")
    assert "cannot export a block" not in messages


@pytest.mark.parametrize(
    "settings", [{"SIMGPU_HOST_PAGES": "numa"}, {"SIMGPU_DRIVER_VERSION": 12060}]
)
def test_older_drivers_get_a_numa_node(run, settings):
    assert WARNING in run("a_block_spills", **settings)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"SIMGPU_HOST_PAGES": "absent"}, "its driver cannot map host memory"),
        ({"SIMGPU_HOST_PAGES": "refused"}, "answered CUDA_ERROR_NOT_SUPPORTED"),
        ({"POOL_HOST_LIMIT": "8M"}, "POOL_HOST_LIMIT is reached"),
        ({"POOL_SPILL": "1M"}, "POOL_SPILL is less than one page"),
    ],
)
def test_a_spill_that_is_impossible_says_why(run, settings, reason):
    messages = run("a_spill_is_refused", **settings)
    assert messages.count(reason) == 1
    assert WARNING not in messages


def test_a_frameworks_own_limit_is_never_passed(machine):
    program = shutil.copy(machine.jobs, machine.folder / "libtensorflow_job")
    settings = {"POOL_LIMIT": "256M", "POOL_SPILL": "1G"}
    done = machine.run(program, "fill_an_allocator_twice", 128, **settings)
    assert done.stdout.split() == ["128", "128"]
    assert WARNING not in machine.messages()


def test_a_neighbours_free_memory_comes_before_a_spill(machine, start):
    neighbour = start(POOL_BACKING="vmm", POOL_IDLE_MS=600000, POOL_PRESSURE=0)
    neighbour.cache(200)
    job = start(POOL_SPILL="200M")
    assert job("take", 160)
    assert job("held") == 160
    assert WARNING not in machine.messages()


def test_pages_come_back_only_as_far_as_the_card_has_room_to_spare(machine, start):
    neighbour = start(POOL_BACKING="driver")
    assert neighbour("take", 150)
    assert neighbour("take", 60)
    job = start(POOL_SPILL="64M", POOL_PRESSURE="40M")
    assert job("take", 100)
    assert job("held") == 42
    neighbour("drop")
    machine.wait_for(lambda: job("held") >= 62)
    assert job("check") == 0
    assert job("held") == 62
    assert job("free") == 2


def put_to_sleep(machine, member):
    command = machine.library.with_name("vrampool")
    machine.run(command, "sleep", member.process.pid, preload=[])


def test_they_are_asked_for_a_request_that_is_larger_than_the_card(machine, start):
    neighbour = start(POOL_BACKING="vmm", POOL_IDLE_MS=600000, POOL_PRESSURE=0)
    neighbour.cache(100)
    job = start(POOL_SPILL="200M")
    assert job("take", 300)
    assert job("held") >= 248


def test_a_neighbour_sleeps_for_what_a_spill_cannot_cover(machine, start):
    assert start(POOL_BACKING="driver")("take", 100)
    neighbour = start(POOL_SLEEP="auto")
    assert neighbour("take", 100)
    job = start(POOL_SPILL="64M")
    assert job("take", 190)
    assert neighbour("held") < 100
    assert job("check") == 0


def test_a_wake_on_a_full_card_spills_and_a_sleep_leaves_that(machine, start):
    job = start(POOL_SPILL="64M", POOL_SLEEP="manual")
    assert job("take", 100)
    put_to_sleep(machine, job)
    neighbour = start(POOL_BACKING="driver")
    assert neighbour("take", 200)
    assert job("check") == 0
    held_mib = job("held")
    assert 48 <= held_mib <= 52
    assert WARNING in machine.messages()
    assert "waits to wake" not in machine.messages()

    put_to_sleep(machine, job)
    assert machine.records("sleep")[-1]["moved_bytes"] == held_mib * MIB
    neighbour.finish()
    assert job("check") == 0
    machine.wait_for(lambda: job("held") == 100)
    assert job("check") == 0


def test_a_neighbour_sleeps_for_what_a_wake_cannot_spill(machine, start):
    job = start(POOL_SPILL="64M", POOL_SLEEP="manual", POOL_WAKE_TIMEOUT_MS=30000)
    assert job("take", 190)
    put_to_sleep(machine, job)
    assert start(POOL_BACKING="driver")("take", 100)
    neighbour = start(POOL_SLEEP="auto", POOL_SLEEP_MS=-1, POOL_IDLE_MS=30)
    assert neighbour("take", 100)
    assert job("check") == 0
    assert neighbour("held") < 100
    assert WARNING in machine.messages()
    job.finish()
    assert neighbour("check") == 0


def test_pages_stay_on_the_host_while_a_neighbour_waits_for_room(machine, start):
    waiter = start(POOL_SLEEP="manual")
    assert waiter("take", 120)
    put_to_sleep(machine, waiter)
    holder = start(POOL_BACKING="driver")
    assert holder("take", 130)
    assert holder("take", 100)
    job = start(POOL_SPILL="64M", POOL_LOG_INTERVAL_MS=250)
    assert job("take", 50)
    held_mib = job("held")
    waiter.send("check")
    machine.wait_for(lambda: "waits to wake" in machine.messages())

    holder("drop")
    count = len(machine.records("sample"))
    machine.wait_for(lambda: len(machine.records("sample")) >= count + 11)
    assert job("held") == held_mib
    holder("drop")
    assert waiter.receive() == 0
    machine.wait_for(lambda: job("held") == 50)


def examine(machine, **settings):
    command = machine.library.with_name("vrampool")
    done = machine.run(command, "doctor", "--json", **settings)
    checks = json.loads(done.stdout)["checks"]
    return {
        check["id"]: check
        for check in checks
        if check["group"] == "spill" or check["verdict"] == "failed"
    }, done.stderr


def named(checks, verdict):
    return {name for name, check in checks.items() if check["verdict"] == verdict}


@needs_doctor
@pytest.mark.parametrize(
    ("fault", "passed", "detail"),
    [
        ("unreachable", {"copies_reach_host_pages"}, "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("crash", set(), signal.strsignal(signal.SIGSEGV)),
    ],
)
def test_a_failed_check_turns_spill_off_until_one_passes(
    machine, run, fault, passed, detail
):
    broken = {"SIMGPU_HOST_PAGES": fault}
    checks, advice = examine(machine, status=FAILED, **broken)
    assert named(checks, "failed") == CHECKS - passed
    assert detail in checks["kernels_reach_host_pages"]["detail"]
    (path,) = machine.state.glob("*spill*")
    assert str(path) in advice
    assert f"doctor on this card and driver; see {path}" in run(
        "a_spill_is_refused", **broken
    )

    checks, advice = examine(machine)
    assert named(checks, "passed") == CHECKS
    assert f"{path} has been removed" in advice
    messages = run("a_block_spills")
    assert WARNING in messages
    assert HINT not in messages


@needs_doctor
def test_a_driver_without_host_pages_gets_no_verdict(machine):
    checks, _ = examine(machine, SIMGPU_HOST_PAGES="absent")
    assert named(checks, "skipped") == CHECKS
    assert not list(machine.state.glob("*spill*"))


def test_threads_that_spill_at_random_corrupt_and_leak_nothing(machine):
    machine.cards = "2G,2G"
    settings = {"POOL_LIMIT": "96M", "POOL_SPILL": "128M", "POOL_IDLE_MS": 0}
    machine.job("stress", "8000:0:8:16", **settings)
    assert WARNING in machine.messages()
