"""What vrampool release, limit, sleep and wake do to a running job."""

import pytest
from support.control import (
    StateFile,
    command,
    finish_command,
    json_command,
    start_command,
)

MIB = 1 << 20
NOT_OBEYED = 6
# With these, a job gives back only when it is told to.
KEEPS = {"POOL_IDLE_MS": -1, "POOL_PRESSURE": 0, "POOL_LOG_LEVEL": "events"}


@pytest.fixture
def start(machine, start_member):
    """Starts a job with blocks of those sizes, and gives it with its pid."""
    machine.cards = "1G"

    def start(*sizes_mib, **settings):
        job = start_member("controlled", **{"POOL_OVERHEAD": 0, **KEEPS, **settings})
        for mib in sizes_mib:
            assert job("take", mib)
        return job, job.process.pid

    return start


def test_sleep_and_wake_say_what_moved_and_what_stayed(start):
    job, pid = start(64, 32, POOL_SLEEP="manual")
    job("driver_pool")
    assert job("take_async", 32)

    text = command("sleep", pid)
    assert f"pid {pid} is asleep: 96.0 MiB moved to the host" in text
    assert "32.0 MiB stays on the card: 32.0 MiB allocated by the driver" in text
    again = json_command("sleep", pid)
    assert (again["moved_bytes"], again["sleeping_bytes"]) == (0, 96 * MIB)
    assert again["asleep"] and again["staying_bytes"]["native"] == 32 * MIB
    assert job("card") == 32

    assert "is awake: 96.0 MiB came back" in command("wake", pid)
    assert job("card") == 128
    assert "is awake already" in command("wake", pid)
    job("check")


@pytest.mark.parametrize("verb", ["sleep", "wake"])
def test_a_job_without_pool_sleep_says_so(start, verb):
    _, pid = start(8)
    assert "started without POOL_SLEEP" in command(verb, pid, status=NOT_OBEYED)


@pytest.mark.parametrize(
    "work, reason", [("stall", "has work on the GPU"), ("capture", "is capturing")]
)
def test_a_busy_job_stays_awake(start, work, reason):
    job, pid = start(8, POOL_SLEEP="manual")
    assert job(work, 1) == 0
    answer = json_command("sleep", pid, status=NOT_OBEYED)
    assert reason in answer["reason"]
    assert not answer["done"] and not answer["asleep"]
    assert job(work, 0) == 0
    assert json_command("sleep", pid)["moved_bytes"] == 8 * MIB


def test_a_short_host_leaves_the_job_partly_asleep(start):
    job, pid = start(200, POOL_SLEEP="manual", POOL_HOST_LIMIT="100M")
    text = command("sleep", pid, status=NOT_OBEYED)
    assert "is partly asleep" in text and "not moved" in text
    assert "stopped short, because" in text and "POOL_HOST_LIMIT" in text
    job("check")


def test_a_wake_without_room_gives_up_and_names_the_holder(start):
    job, pid = start(100, POOL_SLEEP="manual")
    command("sleep", pid)
    holder, holder_pid = start(1000)
    text = command("wake", pid, "--wait", "0", status=NOT_OBEYED)
    assert "did not wake" in text and f"pid {holder_pid}" in text
    holder.finish()
    command("wake", pid)
    job("check")


def start_waiting_wake(machine, pid):
    """Gives the command's block, and a condition that it has been taken."""
    state = StateFile(machine.state, pid)
    return start_command("wake", pid, "--wait", "3600s"), (
        lambda: state["request_end"] and not state["serial"]
    )


def test_the_background_thread_goes_on_while_a_wake_waits(machine, start):
    job, pid = start(100, POOL_SLEEP="manual", POOL_LOG_INTERVAL_MS=20)
    command("sleep", pid)
    holder, _ = start(1000)
    waking, is_taken = start_waiting_wake(machine, pid)
    with waking as process:
        machine.wait_for(is_taken)
        count = len(machine.records("sample"))
        machine.wait_for(lambda: len(machine.records("sample")) > count + 2)
        assert "another command is" in command("release", pid, status=NOT_OBEYED)
        holder.finish()
        assert "for room" in finish_command(process)
    job("check")


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_wake_ends_with_its_command(machine, start, ending):
    job, pid = start(100, POOL_SLEEP="manual")
    command("sleep", pid)
    start(1000)
    waking, is_taken = start_waiting_wake(machine, pid)
    with waking as process:
        machine.wait_for(is_taken)
        getattr(process, ending)()
        assert process.wait() < 0
    assert json_command("release", pid)["asleep"]


@pytest.mark.parametrize("ending", ["finish", "kill"])
def test_a_job_that_ends_during_a_wake_is_reported(machine, start, ending):
    job, pid = start(100, POOL_SLEEP="manual")
    command("sleep", pid)
    start(1000)
    waking, is_taken = start_waiting_wake(machine, pid)
    with waking as process:
        machine.wait_for(is_taken)
        getattr(job, ending)()
        assert "it ended meanwhile" in finish_command(process, 69)


def test_release_gives_back_what_is_free(machine, start, backing):
    job, pid = start(100, POOL_BACKING=backing)
    job.cache(50)
    held = job("card")
    assert held >= 150
    text = command("release", pid)
    assert f"gave back {held - 100}.0 MiB" in text
    assert "100.0 MiB stays on the card: 100.0 MiB live" in text
    assert job("card") == 100
    assert "gave back nothing" in command("release", pid)
    machine.wait_for(lambda: machine.records("defrag"))
    assert machine.records("defrag")[-1]["trigger"] == "command"
    job("check")


def test_release_empties_the_drivers_own_pools(start):
    job, pid = start(8)
    job("driver_pool")
    assert job("take_async", 64)
    job("drop")
    assert json_command("release", pid)["released_bytes"] == 64 * MIB
    assert job("card") == 8


def test_release_says_what_is_stranded_and_the_cure(start):
    _, pid = start(2, POOL_BACKING="vmm", POOL_VMM_PAGE="64M")
    answer = json_command("release", pid)
    assert answer["staying_bytes"]["live"] == 2 * MIB
    assert answer["staying_bytes"]["stranded"] == 62 * MIB
    assert "POOL_VMM_PAGE=2M" in answer["remark"]


@pytest.mark.parametrize("card", ["1G", "8G"])
def test_release_ends_the_floor_until_it_is_brought_back(machine, start, backing, card):
    machine.cards = card
    job, pid = start(100, POOL_BACKING=backing, GROWTH_MODE="fixed", POOL_IDLE_MS=8)
    floor = job("card")
    assert floor > 800
    assert f"'vrampool limit {pid} default' brings it" in command("release", pid)
    assert job("take", 10)
    state = StateFile(machine.state, pid)
    seen = state["sample_count"]
    machine.wait_for(lambda: state["sample_count"] > seen)
    assert job("card") == 110
    command("limit", pid, "default")
    machine.wait_for(lambda: job("card") >= floor - 2)


def test_release_leaves_what_queued_work_may_use(start):
    job, pid = start(8, POOL_BACKING="vmm")
    assert job("take_async", 64)
    job("stall", 1)
    job("drop")
    text = command("release", pid, status=NOT_OBEYED)
    assert "64.0 MiB free, but waiting for the GPU" in text
    assert "has work on device 0" in text
    assert job("stall", 0) == 0
    assert json_command("release", pid)["released_bytes"] == 64 * MIB


def test_release_spares_a_capture(start, backing):
    job, pid = start(8, POOL_BACKING=backing)
    job.cache(50)
    job("capture", 1)
    assert "is capturing" in command("release", pid, status=NOT_OBEYED)
    assert job("capture", 0) == 0


def test_release_does_not_wake_a_job(start):
    job, pid = start(64, POOL_SLEEP="manual")
    command("sleep", pid)
    assert "is still asleep" in command("release", pid)
    assert job("card") == 0
    job("check")


def test_a_limit_holds_in_every_figure_until_it_is_lifted(machine, start, backing):
    job, pid = start(100, POOL_BACKING=backing, POOL_LOG_INTERVAL_MS=20)
    assert "device 0 has a cap of 300.0 MiB\n" in command("limit", pid, "300M")
    assert [job(name) for name in ("total", "size", "cap")] == [300] * 3
    assert job("free") == 200
    assert not job("take", 202)
    assert job("take", 200)
    assert " 300.0 MiB " in command("top", machine.state)
    machine.wait_for(lambda: "from 1.00 GiB to 300.0 MiB" in machine.messages())
    machine.wait_for(lambda: machine.records("sample"))
    machine.wait_for(lambda: machine.device("sample")["cap_bytes"] == 300 * MIB)

    command("limit", pid, "default")
    assert [job(name) for name in ("total", "size", "cap")] == [1024] * 3
    assert job("take", 700)
    job("check")


@pytest.mark.parametrize("own", [{"POOL_LIMIT": "64M"}, {"POOL_FRACTION": 0.0625}])
def test_a_limit_can_pass_the_jobs_own_setting(start, backing, own):
    job, pid = start(60, POOL_BACKING=backing, **own)
    command("limit", pid, "900M")
    assert job("take", 800)
    job("drop")
    command("limit", pid, "default")
    assert job("total") == 64
    assert not job("take", 8)
    job("check")


def test_a_limit_sends_free_memory_back(start, backing):
    job, pid = start(100, POOL_BACKING=backing)
    job.cache(50)
    answer = json_command("limit", pid, "120M")
    assert answer["released_bytes"] >= 30 * MIB
    assert answer["devices"][0]["cap_bytes"] == 120 * MIB
    assert job("card") <= 120


@pytest.mark.parametrize("take", ["take", "take_async"])
def test_a_limit_under_what_is_live_only_stops_growth(machine, start, backing, take):
    job, pid = start(64, POOL_BACKING=backing)
    assert job(take, 256)
    text = command("limit", pid, "128M")
    assert "cap of 320.0 MiB, which is what the job holds" in text
    assert (job("total"), job("free")) == (320, 0)
    assert not job(take, 8)
    job("check")

    # Both go at once, since the cap follows a job that is quiet.
    job.process.stdin.write(f"drop 0\n{take} 256\n")
    assert (job("echo", 7), job.receive(), job.receive()) == (0, 1, 7)

    job("drop")
    machine.wait_for(lambda: job("cap") == 128)
    assert job("card") <= 128
    assert not job(take, 256)
    assert job(take, 64)


@pytest.mark.parametrize("spills", [False, True])
def test_a_limit_says_whether_a_spill_lets_the_job_grow(machine, start, spills):
    job, pid = start(64, POOL_SPILL="32M" if spills else None)
    assert ("can still grow into host" in command("limit", pid, "32M")) == spills
    assert job("take", 8) == spills
    job.finish()
    assert ("but cannot grow" in machine.messages()) != spills


def test_the_log_has_the_spill_limit_that_holds(machine, start):
    job, pid = start(8, POOL_LIMIT="400M", POOL_SPILL="25%")
    command("limit", pid, "100M")
    assert job("take", 180)
    job.finish()
    assert machine.device()["spill_limit_bytes"] == 100 * MIB


def test_the_floor_follows_the_limit(machine, start, backing):
    settings = {"GROWTH_MODE": "fixed", "POOL_IDLE_MS": 8, "POOL_OVERHEAD": "20M"}
    job, pid = start(100, POOL_BACKING=backing, **settings)
    assert json_command("limit", pid, "300M")["devices"][0]["cap_bytes"] == 300 * MIB
    machine.wait_for(lambda: job("card") == 280)
    command("limit", pid, "500M")
    machine.wait_for(lambda: job("card") == 480)


def test_a_sleeping_job_wakes_over_its_limit(start):
    job, pid = start(200, POOL_SLEEP="manual")
    command("sleep", pid)
    assert json_command("limit", pid, "64M")["asleep"]
    assert job("card") == 0
    job("check")
    assert not job("take", 8)


def test_a_limit_covers_devices_that_are_used_later(machine, start):
    machine.cards = "1G,1G,1G"
    job, pid = start(8)
    command("limit", pid, "300M")
    command("limit", pid, "1=200M")
    assert [job("size", device) for device in range(3)] == [300, 200, 300]
    job("device", 1)
    assert not job("take", 202)
    assert job("take", 200)
    command("limit", pid, "400M")
    assert [job("size", device) for device in range(3)] == [400] * 3


@pytest.mark.parametrize(
    "size, reason",
    [
        ("2G", "cannot pass the card"),
        ("600M", "cannot pass the group's POOL_GROUP_LIMIT, which is 500.0 MiB"),
        ("0=100M,3=100M", "has no device 3"),
    ],
)
def test_an_impossible_limit_changes_nothing(start, size, reason):
    job, pid = start(8, POOL_GROUP="team", POOL_GROUP_LIMIT="500M")
    assert reason in command("limit", pid, size, status=NOT_OBEYED)
    assert job("total") == 500
