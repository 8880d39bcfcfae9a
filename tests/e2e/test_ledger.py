"""Whatever befalls the ledger, a group's limit neither vanishes nor refuses."""

import os
import random
import shutil

import pytest

GROUP = {"POOL_GROUP": "team", "POOL_GROUP_LIMIT": "1G"}
KEEPS = {"POOL_IDLE_MS": -1, "POOL_PRESSURE": 0}


def replace(make):
    def damage(ledger):
        ledger.unlink()
        make(ledger)

    return damage


DAMAGES = {
    "garbage": lambda ledger: ledger.write_bytes(random.Random(1).randbytes(5000)),
    "truncation": lambda ledger: ledger.write_bytes(b""),
    "removal": lambda ledger: ledger.unlink(),
    "folder removal": lambda ledger: shutil.rmtree(ledger.parent, ignore_errors=True),
    "a folder in its place": replace(os.mkdir),
    "a pipe in its place": replace(os.mkfifo),
    "a link in its place": replace(lambda ledger: ledger.symlink_to("nowhere")),
}


def ledger_of(machine):
    (ledger,) = machine.state.glob("*.ledger1")
    return ledger


@pytest.mark.parametrize("damage", DAMAGES)
def test_stopped_members_keep_just_their_charges(machine, start_member, damage):
    stopped, running = start_member(**GROUP), start_member(**GROUP)
    assert stopped("take", 600)
    assert running("take", 100)
    stopped.stop()
    running.stop()
    DAMAGES[damage](ledger_of(machine))
    newcomer = start_member(**GROUP)
    assert newcomer("free") == 324
    assert newcomer("take", 24)
    running.resume()
    assert running("free") == 300
    assert running("take", 300)
    assert newcomer("free") == 0
    stopped.kill()
    assert newcomer("fill", 100) == 600


@pytest.mark.parametrize("damage", ["truncation", "removal", "folder removal"])
def test_a_newcomer_gets_a_members_free_memory(machine, start_member, damage):
    keeper = start_member(**GROUP, **KEEPS)
    keeper.cache(600)
    newcomer = start_member(**GROUP)
    assert newcomer("nvml", 0) == 1024
    DAMAGES[damage](ledger_of(machine))
    assert newcomer("take", 1000)
    assert newcomer("used") == 1000


def test_racing_members_stay_within_the_limit_under_removals(machine, start_member):
    members = [start_member(POOL_LOG_LEVEL="off", **GROUP) for _ in range(6)]
    for member in members:
        assert member("take", 2)
        member.send("race", 0)
    for _ in range(100):
        shutil.rmtree(machine.state, ignore_errors=True)
        machine.wait_for(lambda: list(machine.state.glob("*.ledger1")))
    for member in members:
        member.kill()
    last = start_member(**GROUP)
    assert last("peak") <= 1024
    assert last("fill", 64) == 1024


@pytest.mark.parametrize(("limit", "value"), [("descriptors", 3), ("file_size", 0)])
def test_a_member_that_can_open_or_write_nothing_is_held_to_it(
    start_member, limit, value
):
    hindered = start_member(POOL_LOG_LEVEL="off", **GROUP)
    assert hindered("take", 100)
    assert hindered(limit, value) == 0
    assert hindered("take", 500)
    assert start_member(**GROUP)("fill", 8) == 424
    assert not hindered("take", 8)


def test_the_log_says_when_the_ledger_cannot_be_written(machine, start_member):
    member = start_member(**GROUP)
    assert member("take", 100)
    member.stop()
    DAMAGES["a folder in its place"](ledger_of(machine))
    member.resume()
    assert member("take", 100)
    machine.wait_for(lambda: "the group's limit holds" in machine.messages())


@pytest.mark.parametrize("refused", ["", "close_range", "both"])
def test_the_jobs_descriptors_are_left_alone(machine, start_member, refused):
    job = "take_over_the_ledgers_descriptors"
    with machine.paused_job(job, refused, POOL_IDLE_MS=1, **GROUP):
        assert start_member(**GROUP)("fill", 4) == 324


def test_groups_of_one_name_in_other_folders_are_apart(machine, start_member):
    assert start_member(**GROUP)("take", 1000)
    assert start_member(POOL_STATE_DIR=machine.folder / "other", **GROUP)("take", 1000)


def test_a_process_that_only_asks_nvml_sees_its_group(machine, start_member):
    monitor = start_member(**GROUP)

    def seen():
        return [monitor("nvml", field) for field in range(3)]

    assert seen() == [1024, 1024, 0]
    assert not machine.state.exists()
    member = start_member(**GROUP)
    assert member("take", 600)
    assert start_member(POOL_GROUP="other", POOL_GROUP_LIMIT="1G")("take", 100)
    assert seen() == [1024, 424, 600]
    member.stop()
    ledger_of(machine).unlink()
    assert seen() == [1024, 424, 600]
    member.kill()
    assert seen() == [1024, 1024, 0]


def test_it_learns_a_limit_by_device_number_from_the_members(start_member):
    group = {"POOL_GROUP": "team", "POOL_GROUP_LIMIT": "0=1G"}
    assert start_member(**group)("take", 600)
    monitor = start_member(**group)
    assert [monitor("nvml", field) for field in range(3)] == [1024, 424, 600]
