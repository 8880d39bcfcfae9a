"""No call waits for work that it would not have waited for without the pool.

jobs/random_waits.c has the model. RANDOM_WAITS_SEEDS=N tries N seeds of each case.
"""

import itertools
import json
import os

import pytest
from support.processes import started

CARD_MIB = 16 << 10
AMPLE_MIB = 1024
SCANT_MIB = 160
SEEDS = range(1, 1 + int(os.environ.get("RANDOM_WAITS_SEEDS", "2")))

MODES = {
    "default": {},
    "vmm": {"POOL_BACKING": "vmm"},
    "takeover": {"POOL_FRAMEWORK": "takeover"},
    "elastic": {"GROWTH_MODE": "elastic"},
    "fixed": {"GROWTH_MODE": "fixed"},
    "driver-deferred": {"POOL_BACKING": "driver", "POOL_FREE": "deferred"},
    "vmm-deferred": {"POOL_BACKING": "vmm", "POOL_FREE": "deferred"},
}


def come_and_go(neighbour):
    """Puts the card under pressure and asks for more, while the job goes on."""
    for verb, mib in itertools.cycle(
        [
            ("take", CARD_MIB - 1),
            ("take", CARD_MIB - AMPLE_MIB * 3 // 2),
            ("take", AMPLE_MIB * 3 // 2 - 1),
            ("drop", 0),
        ]
    ):
        neighbour.send(verb, mib)
        yield
        neighbour.receive()


def stay(neighbour):
    """Leaves the job just its room, and keeps asking for that too."""
    assert neighbour("take", CARD_MIB - SCANT_MIB)
    while True:
        yield
        assert not neighbour("take", SCANT_MIB - 1)


@pytest.fixture(params=SEEDS, ids="seed{}".format)
def run(request, machine, start_member):
    """Runs the job beside a neighbour, and gives its counts."""
    machine.cards = f"{CARD_MIB}M"
    seed = request.param

    def run_job(room_mib, *features, behaviour=come_and_go, **settings):
        # The log's samples count the background thread's ticks.
        settings["POOL_LOG_INTERVAL_MS"] = 2
        if seed % 2 == 0:
            settings["POOL_IDLE_MS"] = 0
        if "capped" in features or settings.get("GROWTH_MODE") == "fixed":
            settings["POOL_LIMIT"] = f"{room_mib}M"
        turns = behaviour(start_member(POOL_LOG_LEVEL="off"))
        argument = ":".join(map(str, [seed, room_mib, *features]))
        command = [machine.jobs, "random_waits", argument]
        with started(command, env=machine.environment(**settings)) as job:
            while (line := job.stdout.readline()) in ("started\n", "neighbour\n"):
                next(turns)
                print(file=job.stdin, flush=True)
            assert job.wait() == 0, "the job's stderr names the call"
        counts = json.loads(line)
        assert counts["asked"] > 0
        return counts

    return run_job


@pytest.fixture(params=MODES)
def mode(request):
    return MODES[request.param]


@pytest.mark.parametrize("features", [[], ["blocking"]], ids=["alone", "blocking"])
def test_without_the_pool_calls_wait_for_just_what_they_ask(run, features):
    run(AMPLE_MIB, *features, preload=[])


def test_without_the_pool_a_full_card_adds_no_wait(run):
    run(SCANT_MIB, behaviour=stay, preload=[])


def test_with_ample_room(run, mode):
    run(AMPLE_MIB, **mode)


def test_beside_a_thread_that_waits(run, mode):
    run(AMPLE_MIB, "blocking", **mode)


def test_on_a_full_card(run, mode):
    run(SCANT_MIB, behaviour=stay, **mode)


def test_under_a_cap_only_a_need_for_pending_frees_waits(run, mode):
    assert run(SCANT_MIB, "capped", **mode)["needed_pending_frees"] > 0
