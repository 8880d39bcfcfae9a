"""Real frameworks that sleep, and that share a card on which they do not fit."""

import contextlib
import json
import time

import pytest
from support.processes import started

MIB = 1 << 20
CARD_MIB = 200
NEED_MIB = 140  # 70% of it.
# By default, each turn would wait two seconds for the last job to become idle.
SHARING = {"POOL_SLEEP": "auto", "POOL_IDLE_MS": 50}
SOON = {"POOL_SLEEP": "auto", "POOL_SLEEP_MS": 200, "card": "2G"}


@pytest.fixture
def start(tmp_path):
    """Starts jobs on one card. Each is a function that has it take a turn."""
    (tmp_path / "cards").mkdir()
    shared = {"card": f"{CARD_MIB}M", "shared": tmp_path / "cards"}
    processes = []

    def start(framework, script, **settings):
        launch = framework.launch(script, NEED_MIB, **shared, **settings)
        process = stack.enter_context(started(**launch))
        processes.append(process)
        assert json.loads(process.stdout.readline()) == "ready"

        def turn():
            print(file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline()) >= NEED_MIB

        return turn

    def finish():
        for process in processes:
            process.communicate()
            assert process.returncode == 0

    start.finish = finish
    with contextlib.ExitStack() as stack:
        yield start


def play(turns, round_count):
    for _ in range(round_count):
        for turn in turns:
            turn()


def assert_all_took_turns(log, job_count, round_count):
    summaries = log.records("summary")
    assert len(summaries) == job_count
    assert all(each["sleep"]["failed_wakes"] == 0 for each in summaries)
    assert all(each["sleep"]["wakes"] >= round_count - 1 for each in summaries)


def test_three_jobs_of_70_percent_take_turns(torch, start):
    round_count = 100 if torch.name == "torch" else 5
    play([start(torch, "torch_turns.py", **SHARING) for _ in range(3)], round_count)
    start.finish()
    assert_all_took_turns(torch, 3, round_count)


@pytest.mark.parametrize("torch", ["torch"], indirect=True)
def test_tensorflow_takes_turns_with_pytorch(torch, tensorflow, start):
    turns = [
        start(tensorflow, "tensorflow_turns.py", **SHARING),
        start(torch, "torch_turns.py", **SHARING),
    ]
    play(turns, 100)
    start.finish()
    assert_all_took_turns(torch, 2, 100)


def test_idle_tensorflow_stays_asleep(tensorflow, start):
    turn = start(
        tensorflow,
        "tensorflow_turns.py",
        POOL_SLEEP="auto",
        POOL_SLEEP_MS=200,
        POOL_LOG_INTERVAL_MS=100,
    )
    turn()
    tensorflow.wait_for(lambda: tensorflow.records()[-1]["type"] == "sample")
    tensorflow.wait_for(lambda: tensorflow.device("sample")["held_bytes"] == 0)
    wake_count = len(tensorflow.records("wake"))
    # Its threads poll the driver every five seconds.
    time.sleep(12)
    assert len(tensorflow.records("wake")) == wake_count
    assert tensorflow.device("sample")["sleeping_bytes"] >= NEED_MIB * MIB
    turn()
    start.finish()


@pytest.mark.parametrize("case", ["graph", "moved_pages", "data_loader"])
def test_it_sleeps_and_goes_on(torch, case):
    torch.run("torch_asleep.py", case, **SOON)
    assert len(torch.records("wake")) >= 2


@pytest.mark.parametrize(
    "mode",
    [
        {"GROWTH_MODE": "fixed"},
        {"GROWTH_MODE": "auto_growth"},
        {"POOL_FRAMEWORK": "cooperate"},
        {"POOL_FRAMEWORK": "takeover"},
    ],
    ids=lambda mode: "".join(mode.values()),
)
@pytest.mark.parametrize("torch", ["torch"], indirect=True)
def test_its_free_cache_is_not_copied(torch, mode):
    torch.run("torch_asleep.py", "cache", **SOON, **mode)
    assert torch.records("sleep")[-1]["moved_bytes"] == 24 * MIB


def test_freeing_and_asking_do_not_wake_it(torch):
    (said,) = torch.run("torch_asleep.py", "cache", **SOON).said
    assert said["card"] < 24 and said["free"] > 2000
    assert torch.records("sleep")[-1]["moved_bytes"] == 24 * MIB
    assert torch.records("summary")[0]["sleep"]["state"] == "asleep"
    assert torch.device()["sleeping_bytes"] == 0


def test_it_ends_without_waking(torch):
    torch.run("torch_asleep.py", "ending", **SOON)
    assert torch.records("sleep")[-1]["moved_bytes"] >= 128 * MIB
    assert torch.records("summary")[0]["sleep"]["state"] == "asleep"


def test_expandable_segments_stay_and_the_log_says_why(torch, start):
    own = {"PYTORCH_ALLOC_CONF": "expandable_segments:True", "POOL_SLEEP_MS": 200}
    turn = start(torch, "torch_turns.py", POOL_SLEEP="auto", **own)
    turn()
    torch.wait_for(
        lambda: any(
            stay["reason"] == "own_mapping" and stay["bytes"] >= NEED_MIB * MIB
            for record in torch.records("sleep")
            for stay in record["staying"]
        )
    )
    turn()
    start.finish()
