"""A process of the first release and one of today's, in one group."""

import os

import pytest

MIB = 1 << 20
GROUP = {"POOL_GROUP": "team", "POOL_GROUP_LIMIT": "1G"}
# With these, a member gives back only when another asks it to.
KEEPS = {"POOL_IDLE_MS": -1, "POOL_PRESSURE": 0, "POOL_LOG_LEVEL": "events"}

pytestmark = pytest.mark.released


@pytest.fixture(params=["released-first", "released-second"])
def members(request, machine, start_member, backing):
    """The first has made the ledger. Each has been checked for its library."""
    released = os.environ["RELEASED_LIBRARY"]
    if not released:
        pytest.skip("this checkout lacks the released commit; fetch its full history")
    libraries = [released, machine.library]
    if request.param == "released-second":
        libraries.reverse()

    def start(library):
        member = start_member(preload=[library], POOL_BACKING=backing, **GROUP, **KEEPS)
        assert member("free") == 1024
        with open(f"/proc/{member.process.pid}/maps") as maps:
            assert os.path.realpath(library) in maps.read()
        return member

    return [start(library) for library in libraries]


def test_they_share_one_limit(machine, members):
    first, second = members
    assert first("take", 600)
    assert second("free") == 424
    assert second("fill", 8) == 424
    assert not first("take", 8)
    refusals = machine.records("oom")
    assert [(r["cause"], r["group_other_bytes"]) for r in refusals] == [
        ("group", 600 * MIB),
        ("group", 424 * MIB),
    ]
    assert machine.messages() == ""


def test_each_gives_back_when_the_other_asks(machine, members):
    first, second = members
    for keeper, asker in [(first, second), (second, first)]:
        keeper.cache(600)
        assert keeper("used") >= 600
        assert asker("take", 1000)
        assert keeper("used") == 1000
        asker("drop")

    def givers():
        passes = machine.records("defrag")
        return {r["pid"] for r in passes if r["trigger"] == "neighbour"}

    machine.wait_for(lambda: givers() == {first.process.pid, second.process.pid})
    assert machine.records("oom") == []


def test_a_killed_ones_charge_is_released(members):
    first, second = members
    assert first("take", 1000)
    assert not second("take", 1000)
    first.kill()
    assert second("take", 1024)


SLEEPS = {
    "POOL_SLEEP": "auto",
    "POOL_SLEEP_MS": -1,
    "POOL_IDLE_MS": 30,
    "POOL_PRESSURE": 0,
}
SMALL_GROUP = {**GROUP, "POOL_GROUP_LIMIT": "128M", "POOL_OVERHEAD": 0}


@pytest.fixture
def start_released(start_member):
    released = os.environ["RELEASED_LIBRARY"]
    if not released:
        pytest.skip("this checkout lacks the released commit; fetch its full history")
    return lambda: start_member(preload=[released], **SMALL_GROUP, **KEEPS)


def test_a_released_member_takes_part_beside_sleepers(
    machine, start_member, start_released
):
    old = start_released()
    assert old("take", 24)
    sleeper = start_member("sleeper", **SLEEPS, **SMALL_GROUP)
    assert sleeper("take", 64)
    assert old("free") == 40
    # It offers nothing, and it cannot say what it lacks.
    asker = start_member("sleeper", POOL_PRIORITY="high", **SMALL_GROUP)
    assert not asker("take", 110)
    assert not old("take", 60)
    assert machine.records("sleep") == []

    assert asker("take", 100)
    assert old("free") == 4
    asker.finish()
    assert old("free") == 104
    # The wake needs the free memory that it keeps.
    old.cache(90)
    assert old("used") >= 90
    assert sleeper("check") == 0
    assert old("free") == 64
    assert "damaged" not in machine.messages()


def test_a_released_member_does_not_inherit_a_dead_waiters_status(
    machine, start_member, start_released
):
    high = {**SLEEPS, "POOL_SLEEP_MS": 50, "POOL_PRIORITY": "high"}
    waiter = start_member("sleeper", **high, **SMALL_GROUP)
    assert waiter("take", 100)
    holder = start_member("sleeper", POOL_PRIORITY="low", **SMALL_GROUP)
    machine.wait_for(lambda: holder("free") == 128)
    assert holder("take", 64)
    waiter.send("check")
    machine.wait_for(lambda: "waits to wake" in machine.messages())
    assert not holder("take", 8)
    waiter.kill()
    old = start_released()
    assert old("take", 8)
    assert holder("take", 8)
    assert old("free") == 48
