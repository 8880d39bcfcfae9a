"""How a command finds its job, and what it says when the job gives no answer."""

import fcntl
import os
import shutil
import time

import pytest
from support.control import StateFile, command, json_command, start_command
from support.processes import started

NOT_OBEYED, USAGE, UNAVAILABLE, NOT_PERMITTED, BAD_VALUE = 6, 64, 69, 77, 78
LIMIT = 2
NOBODY = 65534


@pytest.fixture
def job(machine, start_member):
    machine.cards = "1G"
    job = start_member("controlled", POOL_OVERHEAD=0, POOL_IDLE_MS=80)
    assert job("take", 8)
    job.pid = job.process.pid
    job.state = StateFile(machine.state, job.pid)
    return job


def unix_ms():
    return time.time_ns() // 1_000_000


def await_ticks(machine, state):
    count = state["sample_count"]
    machine.wait_for(lambda: state["sample_count"] > count + 1)


@pytest.mark.parametrize(
    "words, status, complaint",
    [
        (["sleep"], USAGE, "give one pid"),
        (["wake", 1, 2], USAGE, "give one pid"),
        (["limit", 1], USAGE, "give one pid and one size"),
        *((["release", pid], USAGE, "above 0") for pid in ["0", "x", "", 1 << 32]),
        (["sleep", 1, "--wait", "1s"], USAGE, "is not an option"),
        (["wake", 1, "--wait=-1"], BAD_VALUE, '--wait "-1" is not valid'),
        (["sleep", 1, "--timeout", "soon"], BAD_VALUE, "--timeout"),
        *((["limit", 1, s], BAD_VALUE, "SIZE") for s in ["0", "", "50%", "64=1G"]),
        (["limit", 1, "1" * 200], BAD_VALUE, "in several commands"),
    ],
)
def test_a_wrong_command_line_is_named(words, status, complaint):
    assert complaint in command(*words, status=status)


def test_a_dead_process_is_no_job(machine, job):
    job.kill()
    assert job.state.path.exists()
    answer = json_command(
        "release", job.pid, "--state-dir", machine.state, status=UNAVAILABLE
    )
    assert answer == {
        "schema": 1,
        "type": "release",
        "pid": job.pid,
        "done": False,
        "reason": "there is no such process",
    }


def test_a_process_without_vrampool_is_told_apart():
    with started(["cat"]) as other:
        text = command("sleep", other.pid, status=UNAVAILABLE)
    assert "does not run with vrampool" in text


def test_a_process_that_has_not_used_cuda_is_told_apart(start_member):
    job = start_member("controlled")
    assert job("echo", 1)
    assert "has not used CUDA" in command("sleep", job.process.pid, status=UNAVAILABLE)


def test_a_wrong_folder_is_told_from_the_right_one(machine, job):
    command("release", job.pid, "--state-dir", machine.state)
    text = command("release", job.pid, "--state-dir", "/none", status=UNAVAILABLE)
    assert f"its state file is in {machine.state}, not in /none" in text


def test_a_job_that_takes_no_requests_is_not_waited_for(job):
    job.state["pid_scope"] = 0
    assert "older vrampool" in command("release", job.pid, status=UNAVAILABLE)


@pytest.mark.released
def test_the_first_release_takes_no_requests(start_member):
    if not os.environ["RELEASED_LIBRARY"]:
        pytest.skip("this checkout lacks the released commit; fetch its full history")
    job = start_member(preload=[os.environ["RELEASED_LIBRARY"]])
    assert job("take", 8)
    assert "older vrampool" in command("release", job.process.pid, status=UNAVAILABLE)


def test_the_same_pid_in_another_container_is_left_alone(machine, job):
    stranger = StateFile(machine.state, job.pid)
    stranger.path = shutil.copy(job.state.path, machine.folder / f"{job.pid}-a.state")
    stranger.move_to_another_container()
    stranger["host"] = b"elsewhere"
    before = stranger.path.read_bytes()
    words = ["limit", job.pid, "100M", "--state-dir"]
    with open(stranger.path) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        text = command(*words, machine.folder, "--timeout", "0", status=UNAVAILABLE)
        assert "another container (elsewhere)" in text
        os.link(stranger.path, machine.state / stranger.path.name)
        command(*words, machine.state)
    assert job("total") == 100
    assert stranger.path.read_bytes() == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_even_root_commands_only_its_own(machine, job):
    os.chown(job.state.path, NOBODY, NOBODY)
    assert "another user" in command("limit", job.pid, "9M", status=NOT_PERMITTED)
    os.chown(job.state.path, 0, 0)
    with started(["cat"], user=NOBODY) as other:
        forged = StateFile(machine.state, job.pid)
        forged.path = machine.state / f"{other.pid}-aaaaaa.state"
        shutil.copy(job.state.path, forged.path)
        forged["pid"] = other.pid
        with open(forged.path) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            words = ["release", other.pid, "--state-dir", machine.state]
            assert "another user" in command(*words, status=NOT_PERMITTED)
    assert job("total") == 1024


def test_a_stopped_job_is_left_no_request(job):
    job.stop()
    assert "it is stopped" in command("limit", job.pid, "100M", status=NOT_OBEYED)
    job.resume()
    command("release", job.pid)
    assert job("total") == 1024


def test_a_job_that_never_looks_is_given_up(machine, job):
    """Its file is as a frozen job's would be."""
    with started(["cat"]) as frozen:
        state = StateFile(machine.state, job.pid)
        state.path = shutil.copy(state.path, machine.state / f"{frozen.pid}-a.state")
        state["pid"] = frozen.pid
        words = ["sleep", frozen.pid, "--state-dir", machine.state]
        with open(state.path) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            text = command(*words, "--timeout", "50ms", status=NOT_OBEYED)
            assert "did not take the request within" in text
            assert state["serial"] == 0

            with start_command(*words) as process:
                machine.wait_for(lambda: state["serial"])
                process.terminate()
                assert process.wait() < 0
            assert state["serial"] == state["turn_end"] == 0


def test_commands_at_once_each_get_their_own_answer(job):
    with (
        start_command("limit", job.pid, "100M") as good,
        start_command("limit", job.pid, "2G") as bad,
        start_command("sleep", job.pid) as other,
    ):
        for process, words in [(good, "100.0 MiB"), (bad, "card"), (other, "SLEEP")]:
            text = "".join(process.communicate())
            assert words in text or "another command" in text


@pytest.mark.parametrize("lease_ms", [-1, 3_600_000])
def test_a_killed_commands_request_never_fires(machine, job, lease_ms):
    job.state["verb"], job.state["limit"] = LIMIT, b"100M"
    job.state["request_end"] = job.state["turn_end"] = unix_ms() + lease_ms
    job.state["serial"] = 7
    await_ticks(machine, job.state)
    command("release", job.pid)
    assert job("total") == 1024


@pytest.mark.parametrize(
    "verb, limit",
    [(0, b""), (0xFFFFFFFF, b""), *((LIMIT, t) for t in [b"9" * 128, b"", b"99=1G"])],
)
def test_a_damaged_request_is_harmless(machine, job, verb, limit):
    job.state["verb"], job.state["limit"] = verb, limit
    job.state["wait_ms"] = 0xFFFFFFFF
    job.state["serial"] = 7

    def is_answered():
        job.state["request_end"] = unix_ms() + 1500
        return job.state["reply_serial"] == 7

    machine.wait_for(is_answered)
    assert job("total") == 1024
    job("check")


def test_a_state_folder_that_was_removed_is_waited_for(machine, job):
    shutil.rmtree(machine.state, ignore_errors=True)
    command("limit", job.pid, "100M")
    assert job("total") == 100
