"""Several processes on one card: groups, context memory, and memory that moves."""

import os
import random
import signal
import stat

import pytest

MIB = 1 << 20
GROUP = {"POOL_GROUP": "team", "POOL_GROUP_LIMIT": "1G"}
KEEPS = {"POOL_IDLE_MS": -1, "POOL_PRESSURE": 0}
# Raise these for a long run.
KILLS = int(os.environ.get("TEST_KILLS", 40))
MEMBERS = int(os.environ.get("TEST_MEMBERS", 24))


def test_members_share_one_limit_and_other_processes_do_not(
    machine, start_member, backing
):
    first, second = (start_member(POOL_BACKING=backing, **GROUP) for _ in range(2))
    assert first("take", 600)
    assert second("free") == 424
    assert second("fill", 8) == 424
    assert start_member(POOL_GROUP="other", POOL_GROUP_LIMIT="1G")("fill", 64) == 1024
    assert start_member()("take", 5000)
    record = machine.records("oom")[0]
    assert (record["cause"], record["group_other_bytes"]) == ("group", 600 * MIB)


@pytest.mark.unsanitized("runs a program of the system")
def test_everything_that_one_run_starts_is_a_group(machine):
    # The first member is still there when the second starts: it waits for input.
    script = """mkfifo in out; "$0" member <in >out & exec 3>in 4<out
        echo take 600 >&3; read -r _ <&4; echo fill 8 | "$0" member; exec 3>&-; wait"""
    command = machine.library.with_name("vrampool")
    job = ["sh", "-c", script, machine.jobs]
    done = machine.run(command, "run", "--group-limit", "1G", "--", *job, preload=[])
    assert done.stdout == "424\n"


def test_a_group_has_its_limit_on_each_card_whatever_its_number(machine, start_member):
    machine.cards = "4G,4G"
    assert start_member(**GROUP)("take", 1000)
    swapped = start_member(CUDA_VISIBLE_DEVICES="1,0", **GROUP)
    assert swapped("free") == 1024
    assert swapped("device", 1) == 0
    assert swapped("free") == 24


def test_sixteen_racing_members_never_exceed_the_limit(start_member, backing):
    members = [
        start_member(POOL_BACKING=backing, POOL_LOG_LEVEL="off", **GROUP)
        for _ in range(16)
    ]
    for member in members:
        member.send("race", 150)
    assert sum(member.receive() for member in members) > 100
    assert 512 < members[0]("peak") <= 1024


def test_kills_and_stops_at_random_lose_no_budget(start_member):
    chance = random.Random(1)

    def start_racing():
        member = start_member(POOL_LOG_LEVEL="off", **GROUP)
        member("take", 2)
        member.send("race", 0)
        return member

    members = [start_racing() for _ in range(3)]
    for _ in range(KILLS):
        victim = members.pop(chance.randrange(3))
        if chance.random() < 0.5:
            victim.process.send_signal(signal.SIGSTOP)
            members.append(start_racing())
            victim.kill()
        else:
            victim.kill()
            members.append(start_racing())
    for member in members:
        member.kill()
    assert start_member(**GROUP)("fill", 2) == 1024


def test_a_killed_members_charge_is_released_to_a_running_one(start_member):
    victim, survivor = start_member(**GROUP), start_member(**GROUP)
    assert victim("take", 1000)
    assert not survivor("take", 1000)
    victim.kill()
    assert survivor("take", 1024)


def test_a_stopped_member_keeps_its_charge_and_hangs_nobody(
    machine, start_member, backing
):
    stopped = start_member(POOL_BACKING=backing, **GROUP, **KEEPS)
    stopped.cache(600)
    stopped.process.send_signal(signal.SIGSTOP)
    other = start_member(**GROUP)
    assert other("fill", 8) == 424
    for _ in range(200):
        assert not other("take", 8)

    stopped.process.send_signal(signal.SIGCONT)
    machine.wait_for(lambda: other("take", 500))


def test_many_members_start_together(start_member):
    members = [start_member(POOL_LOG_LEVEL="off", **GROUP) for _ in range(MEMBERS)]
    for member in members:
        member.send("take", 4)
    assert all(member.receive() for member in members)
    assert members[0]("free") == 1024 - 4 * MEMBERS


def test_members_that_disagree_get_the_lower_limit_and_a_warning(machine, start_member):
    strict = start_member(**GROUP)
    assert strict("take", 24)
    assert start_member(POOL_GROUP="team", POOL_GROUP_LIMIT="2G")("fill", 8) == 1000
    assert "2.00 GiB here and 1.00 GiB in another member" in machine.messages()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"POOL_GROUP": "team"}, "needs POOL_GROUP_LIMIT"),
        ({"POOL_GROUP_LIMIT": "1G"}, "POOL_GROUP names no group"),
        ({"POOL_STATE_DIR": "/dev/null/state", **GROUP}, "/dev/null/state"),
    ],
)
def test_a_limit_that_cannot_be_held_ends_the_job(machine, settings, named):
    assert named in machine.job("use_a_little_memory", status=78, **settings).stderr


def test_without_a_group_an_unusable_folder_is_only_a_warning(machine):
    machine.job("use_a_little_memory", POOL_STATE_DIR="/dev/null/state")
    assert "cannot keep a state file" in machine.messages()


@pytest.mark.parametrize("damage", ["garbage", "truncation", "removal"])
def test_a_damaged_ledger_is_rebuilt(machine, start_member, damage):
    first = start_member(**GROUP)
    assert first("take", 600)
    (ledger,) = machine.state.glob("*.ledger1")
    if damage == "removal":
        ledger.unlink()
    else:
        ledger.write_bytes(
            random.Random(1).randbytes(5000) if damage == "garbage" else b""
        )
    assert first("free") == 424
    assert start_member(**GROUP)("fill", 8) == 424
    assert ("damaged" in machine.messages()) == (damage == "garbage")


def test_a_live_members_unreadable_entry_does_not_count_as_empty(machine, start_member):
    first, second = start_member(**GROUP), start_member(**GROUP)
    assert first("take", 600)
    assert second("take", 2)
    first.process.send_signal(signal.SIGSTOP)
    os.waitpid(first.process.pid, os.WUNTRACED)
    (ledger,) = machine.state.glob("*.ledger1")
    with ledger.open("r+b") as file:
        file.seek(16)
        file.write(b"torn")
    assert not second("take", 1000)


def test_a_new_state_folder_and_its_state_files_are_private(machine, start_member):
    assert start_member(**GROUP)("take", 2)
    (state_file,) = machine.state.glob("*.state")
    assert stat.S_IMODE(machine.state.stat().st_mode) == 0o700
    assert stat.S_IMODE(state_file.stat().st_mode) == 0o600


def test_four_jobs_that_each_need_most_of_the_card_take_turns(
    machine, start_member, backing
):
    machine.cards = "1000M"
    members = [start_member(POOL_BACKING=backing, **KEEPS) for _ in range(4)]
    for member in members * 3:
        member.cache(600)
    for member in members:
        member.finish()
    assert [r["devices"][0]["refusals"] for r in machine.records("summary")] == [0] * 4


def test_a_neighbour_is_not_given_the_floor(machine, start_member):
    machine.cards = "1000M"
    start_member(POOL_FLOOR="300M", POOL_FRACTION=1, **KEEPS).cache(800)
    assert start_member()("fill", 50) == 700


@pytest.mark.parametrize("cause", ["neighbour", "itself"])
def test_under_pressure_a_pool_gives_back_without_idling(
    machine, start_member, backing, cause
):
    machine.cards = "1000M"
    unpooled = start_member(preload=[])
    pooled = start_member(POOL_BACKING=backing, POOL_IDLE_MS=-1)
    pooled.cache(500 if cause == "neighbour" else 950)
    held = 450 if cause == "neighbour" else 2
    assert unpooled("take", held)
    machine.wait_for(lambda: unpooled("used") == held)


def test_three_jobs_with_context_memory_stay_within_the_card(
    machine, start_member, backing
):
    machine.cards = "6000M"
    settings = {
        "SIMGPU_CONTEXT_BYTES": "500M",
        "POOL_FRACTION": 0.33,
        "POOL_BACKING": backing,
    }
    members = [start_member(**settings) for _ in range(3)]
    assert [member("fill", 20) for member in members] == [1480] * 3
    assert members[0]("peak") == 3 * 1980
    members[0].finish()
    assert machine.device()["overhead_bytes"] == 500 * MIB
    assert {record["cause"] for record in machine.records("oom")} == {"cap"}


def test_context_memory_is_kept_current_and_lowers_the_floor(machine, start_member):
    member = start_member(
        SIMGPU_CONTEXT_BYTES="100M",
        GROWTH_MODE="fixed",
        POOL_LIMIT="1000M",
        POOL_IDLE_MS=10,
    )
    assert member("take", 100)
    assert member("used") == 1000
    for _ in range(10):
        assert member("module") == 0
    machine.wait_for(lambda: member("used") == 1000 and member("free") == 780)


def test_without_nvml_context_memory_is_unknown_or_as_set(machine, start_member):
    blind = {
        "SIMGPU_CONTEXT_BYTES": "100M",
        "SIMGPU_DENY": "nvml",
        "POOL_LIMIT": "1000M",
    }
    member = start_member(**blind)
    assert member("fill", 100) == 1000
    member.finish()
    assert machine.device()["overhead_bytes"] is None
    assert (
        "unknown" in machine.job("use_a_little_memory", POOL_LOG=None, **blind).stderr
    )
    assert start_member(POOL_OVERHEAD="200M", **blind)("fill", 100) == 800


def test_nvml_shows_a_capped_process_its_share_of_the_right_card(machine, start_member):
    machine.cards = "4G,8G"
    member = start_member(CUDA_VISIBLE_DEVICES="1,0", POOL_LIMIT="0=3G,1=1G")
    assert member("device", 1) == 0
    assert member("take", 100)
    assert [member("nvml", field) for field in range(3)] == [1024, 924, 100]
    assert start_member(POOL_FRACTION=0.5)("nvml", 0) == 2048
    assert start_member()("nvml", 0) == 4096
