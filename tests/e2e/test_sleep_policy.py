"""Who sleeps for whom and when, and who wakes first."""

import json
import random

import pytest
from support.build import BUILD

MIB = 1 << 20
OUT_OF_MEMORY = 2
# It sleeps only when it is asked, and is soon idle.
AUTO = {
    "POOL_SLEEP": "auto",
    "POOL_SLEEP_MS": -1,
    "POOL_IDLE_MS": 30,
    "POOL_PRESSURE": 0,
}
PREEMPT = {**AUTO, "POOL_SLEEP": "preempt", "POOL_IDLE_MS": 20000}
PLAIN = {"POOL_SLEEP": None}
LOW = {"POOL_PRIORITY": "low"}
HIGH = {"POOL_PRIORITY": "high"}
WAITS = "the job waits to wake, because "


class Card:
    """A card, its jobs, and what their log says."""

    def __init__(self, machine, start_member):
        self.machine = machine
        self.start_member = start_member
        self.resize(512)

    def resize(self, mib):
        self.mib = mib
        self.machine.cards = f"{mib}M"

    def start(self, mib=0, name="sleeper", **settings):
        job = self.start_member(name, **{**AUTO, **settings})
        assert not mib or job("take", mib)
        return job

    def start_asleep(self, mib, **settings):
        """It has been put wholly to sleep, by a job that has ended."""
        job = self.start(mib, **settings)
        self.start(self.mib - 8, "hold", **PLAIN, **HIGH).finish()
        self.machine.wait_for(lambda: self.moved(job) == mib)
        return job

    def records(self, job, kind):
        return [r for r in self.machine.records(kind) if r["pid"] == job.process.pid]

    def sleeps(self, job):
        """A sleeper writes its record after the asker has got the room."""
        assert job("check") == 0
        return self.records(job, "sleep")

    def moved(self, job):
        self.machine.wait_for(lambda: self.records(job, "sleep"))
        return self.records(job, "sleep")[-1]["sleeping_bytes"] // MIB

    def warnings(self, job):
        return [r["text"] for r in self.records(job, "message") if WAITS in r["text"]]

    def make_wait(self, job):
        job.send("check")
        self.machine.wait_for(lambda: self.warnings(job))
        return self.warnings(job)[0]

    def wait_for_ticks(self, job, count):
        """The job must have POOL_LOG_INTERVAL_MS."""
        count += len(self.records(job, "sample"))
        self.machine.wait_for(lambda: len(self.records(job, "sample")) > count)

    def ledger(self):
        (ledger,) = self.machine.state.glob("*.ledger1")
        return ledger


@pytest.fixture
def card(machine, start_member):
    return Card(machine, start_member)


def triggers(sleeps):
    return {sleep["trigger"] for sleep in sleeps}


def moved_mib(sleeps):
    return sum(sleep["moved_bytes"] for sleep in sleeps) // MIB


def test_three_jobs_of_70_percent_take_turns(card):
    card.resize(64)
    jobs = [card.start(44) for _ in range(3)]
    for _ in range(4):
        for job in jobs:
            assert job("check") == 0
    for job in jobs:
        job.finish()
        assert triggers(card.records(job, "sleep")) == {"neighbour"}
        assert len(card.records(job, "wake")) == 4
    assert card.machine.records("oom") == []


def test_three_jobs_of_70_percent_run_freely(card):
    card.resize(32)
    jobs = [card.start(22, "run_with_pauses") for _ in range(3)]
    for seed, job in enumerate(jobs):
        job.send("run", seed)
    for job in jobs:
        assert job.receive() == 12
        job.finish()
        assert card.records(job, "wake")
    assert card.machine.records("oom") == []


def test_an_asker_waits_for_a_job_that_has_just_gone_quiet(card):
    """With the default of two seconds. Only what is lacking moves."""
    quiet = card.start(400, POOL_IDLE_MS=None)
    assert card.start(**PLAIN)("take", 200)
    assert 90 <= card.moved(quiet) <= 128


def test_a_busy_job_does_not_sleep_for_an_equal(card):
    busy = card.start(400, **PREEMPT)
    busy("busy", 1)
    assert not card.start()("take", 200)
    assert card.sleeps(busy) == []


@pytest.mark.parametrize(
    "settings", [HIGH, {"POOL_SLEEP": "manual", "POOL_SLEEP_MS": 1}], ids=str
)
def test_an_idle_job_that_need_not_sleep_does_not(card, settings):
    idle = card.start(400, **settings)
    assert not card.start()("take", 200)
    assert card.sleeps(idle) == []


def test_nobody_sleeps_for_a_request_that_cannot_fit(card):
    card.start(200, **PLAIN)
    idle = card.start(200)
    asker = card.start(**PLAIN)
    assert not asker("take", 400)
    assert not asker("take", 1 << 20)
    assert not card.start(POOL_LIMIT="150M")("take", 200)
    assert card.sleeps(idle) == []
    assert asker("take", 300)


def test_memory_that_cannot_move_is_not_offered(card):
    card.start(300, "hold_a_handle")
    idle = card.start(100)
    assert not card.start(**PLAIN)("take", 300)
    assert card.sleeps(idle) == []
    assert card.machine.records("sleep") == []


def test_a_job_that_is_short_of_host_memory_is_not_asked_again(card):
    idle = card.start(400, POOL_HOST_LIMIT="70M")
    asker = card.start(**PLAIN)
    assert not asker("take", 400)
    card.machine.wait_for(lambda: moved_mib(card.sleeps(idle)) == 70)
    assert not asker("take", 400)
    assert moved_mib(card.sleeps(idle)) == 70
    assert asker("take", 160)


def test_untouched_memory_needs_no_host_memory(card):
    card.start(400, "hold", POOL_HOST_LIMIT="2M")
    assert card.start(**PLAIN)("take", 480)


def test_the_lowest_sleeps_first_and_then_the_longest_idle(card):
    card.resize(256)
    jobs = []
    for settings in [{}, {}, LOW]:
        jobs.append(card.start(64, "hold", POOL_LOG_INTERVAL_MS=20, **settings))
        card.wait_for_ticks(jobs[-1], 10)
    card.start(160, "hold", **PLAIN)
    for job in jobs:
        job.finish()
    assert [moved_mib(card.records(job, "sleep")) for job in jobs] == [64, 0, 64]


def test_only_its_own_group_sleeps_for_a_group_limit(card):
    group = {"POOL_GROUP": "team", "POOL_GROUP_LIMIT": "256M", "POOL_OVERHEAD": 0}
    outsider = card.start(100, **LOW)
    member = card.start(200, **group)
    asker = card.start(**PLAIN, **group)
    assert not asker("take", 300)
    assert card.sleeps(member) == []
    assert asker("take", 200)
    text = card.make_wait(member)
    assert "its group lacks 144.0 MiB" in text and f"pid {asker.process.pid} " in text
    assert f"pid {outsider.process.pid} " not in text
    asker.finish()
    assert member.receive() == 0
    assert card.sleeps(outsider) == []


def test_many_small_requests_need_few_sleeps(card):
    card.resize(4096)
    idle = card.start(4000, "hold")
    card.start(480, "grow_in_steps", **PLAIN, POOL_BACKING="vmm")
    idle.finish()
    assert 1 < len(card.records(idle, "sleep")) < 30


def test_a_high_priority_preempts_a_busy_job(card):
    card.resize(64)
    low = card.start(44, **PREEMPT, **LOW)
    low("busy", 1)
    high = card.start(44, **PLAIN)
    card.machine.wait_for(lambda: card.warnings(low))
    assert triggers(card.records(low, "sleep")) == {"priority"}
    launch_count = low("launches")
    assert high("take", 10)
    assert high("check") == 0
    assert low("launches") == launch_count
    high.finish()
    card.machine.wait_for(lambda: low("launches") > launch_count)
    assert low("check") == 0


def test_a_busy_job_that_does_not_allow_it_is_not_preempted(card):
    low = card.start(360, **LOW, POOL_IDLE_MS=20000)
    low("busy", 1)
    assert not card.start(**HIGH)("take", 360)
    assert card.sleeps(low) == []


@pytest.mark.parametrize("settings", [AUTO, PREEMPT], ids=["idle", "preempt"])
def test_a_job_whose_work_does_not_end_declines(card, settings):
    working = card.start(400, "run_endless_work", **settings)
    assert not card.start(**HIGH)("take", 200)
    working.finish()
    assert card.records(working, "sleep") == []


def test_a_wake_by_command_starts_the_timeout_again(card):
    idle = card.start(8, POOL_SLEEP_MS=200)
    card.moved(idle)
    count = len(card.records(idle, "sleep"))
    card.machine.run(BUILD / "vrampool", "wake", idle.process.pid, preload=[])
    card.machine.wait_for(lambda: len(card.records(idle, "sleep")) > count)
    assert triggers(card.sleeps(idle)) == {"timeout"}


def test_a_partly_sleeping_job_sleeps_further_at_its_timeout(card):
    card.resize(128)
    idle = card.start(100, POOL_SLEEP_MS=400)
    card.start(40, **PLAIN).finish()
    card.machine.wait_for(lambda: card.moved(idle) == 100)
    assert card.records(idle, "sleep")[-1]["trigger"] == "timeout"
    assert idle("check") == 0


def test_a_refused_sleep_is_not_tried_at_every_tick(card):
    idle = card.start(
        100, POOL_SLEEP_MS=1, POOL_HOST_LIMIT="10M", POOL_LOG_INTERVAL_MS=5
    )

    def failures():
        return [r["sleep"]["failed_sleeps"] for r in card.records(idle, "sample")]

    card.machine.wait_for(lambda: sum(count > 0 for count in failures()) > 30)
    counts = [count for count in failures() if count > 0]
    assert counts[30] - counts[0] < 5


def test_an_idle_job_makes_way_for_a_process_that_never_asks(card):
    pressure = {"POOL_PRESSURE": "100M", "POOL_LOG_INTERVAL_MS": 20}
    idle = card.start(440, **pressure)
    card.wait_for_ticks(idle, 10)
    assert card.records(idle, "sleep") == []
    assert idle("drop") == 0 and idle("take", 300)
    card.machine.wait_for(lambda: idle("held") == 300)
    card.wait_for_ticks(idle, 3)
    card.start(180, "hold", preload=[])
    assert card.moved(idle) >= 64
    assert triggers(card.sleeps(idle)) == {"pressure"}


def test_a_waiter_names_the_holder_and_goes_on_when_that_is_killed(card):
    waiter = card.start_asleep(128)
    holder = card.start(450, "hold", **PLAIN)
    text = card.make_wait(waiter)
    assert "it needs 128.0 MiB on device 0, where the card lacks 68.0 MiB" in text
    assert (
        f"pid {holder.process.pid} ({card.machine.jobs.name} hold) holds 450.0" in text
    )
    holder.kill()
    assert waiter.receive() == 0
    assert len(card.warnings(waiter)) == 1


def test_a_wait_times_out_and_makes_no_handles(card):
    """It has no ledger, and the holder has neither the library nor NVML's name."""
    stats = card.machine.folder / "stats"
    waiter = card.start(
        128,
        POOL_SLEEP_MS=100,
        POOL_WAKE_TIMEOUT_MS=300,
        POOL_STATE_DIR="/dev/null/none",
        SIMGPU_DENY="nvml",
        SIMGPU_STATS=stats,
    )
    card.machine.wait_for(lambda: card.moved(waiter) == 128)
    holder = card.start(400, "hold", preload=[])
    assert waiter("check") == OUT_OF_MEMORY
    assert (
        "stays asleep, because it needs 128.0 MiB on device 0, where the card lacks "
        "18.0 MiB; a process without vrampool holds up to 402.0 MiB"
    ) in card.machine.messages()
    holder.finish()
    assert waiter("check") == 0
    waiter.finish()
    wake_count = len(card.records(waiter, "wake"))
    calls = json.loads(stats.read_text())["calls"]
    assert calls["cuMemCreate"] < 64 * (1 + wake_count) + 32


def test_a_wake_does_not_trust_a_figure_that_is_too_low(card):
    card.resize(64)
    waiter = card.start(30, POOL_SLEEP_MS=50, SIMGPU_PAGE_CACHE="50M")
    card.machine.wait_for(lambda: card.moved(waiter) == 30)
    assert waiter("check") == 0


def test_waiters_go_by_priority_and_then_by_age(card):
    """Each stays awake once it has its room."""
    card.resize(32)
    jobs = []
    for settings in [{}, {}, HIGH]:
        jobs.append(card.start(22, POOL_SLEEP_MS=300, **settings))
        card.machine.wait_for(lambda: card.moved(jobs[-1]) == 22)
    newer, older, high = jobs
    holder = card.start(24, "hold", **PLAIN)
    for job in [older, newer, high]:
        card.make_wait(job)
    holder.finish()
    for job in jobs:
        assert job.receive() == 0
    # A record is written after the call that woke the job has returned.
    for job in jobs:
        job.finish()
    pids = [wake["pid"] for wake in card.machine.records("wake")]
    assert pids[-3:] == [job.process.pid for job in [high, older, newer]]


def test_lower_priorities_leave_a_waiter_its_room(card):
    card.resize(128)
    waiter = card.start_asleep(64)
    holder = card.start(70, "hold", **PLAIN)
    card.make_wait(waiter)
    low, equal = card.start(**PLAIN, **LOW), card.start(**PLAIN)
    assert not low("take", 4)
    assert equal("take", 4)
    floor = card.start(2, **PLAIN, GROWTH_MODE="naive_best_fit", POOL_FLOOR="16M")
    assert floor("held") < 16
    holder.finish()
    assert waiter.receive() == 0
    assert low("take", 4)
    card.machine.wait_for(lambda: floor("held") == 16)


def test_a_job_on_default_settings_is_not_refused_for_a_waiter(card):
    card.resize(128)
    waiter = card.start(64, POOL_SLEEP="manual", **HIGH)
    card.machine.run(BUILD / "vrampool", "sleep", waiter.process.pid, preload=[])
    holder = card.start(70, "hold", **PLAIN)
    card.make_wait(waiter)
    assert not card.start()("take", 4)
    plain = card.start_member("sleeper")
    assert plain("free") > 32
    assert plain("take", 32)
    plain.finish()
    assert card.records(plain, "oom") == []
    holder.finish()
    assert waiter.receive() == 0


@pytest.mark.parametrize("fate", ["stop", "kill"])
def test_a_waiter_that_is_stopped_or_killed_holds_nobody_up(card, fate):
    card.resize(64)
    low = card.start_asleep(16, **LOW)
    waiter = card.start_asleep(50)
    holder = card.start(50, "hold", **PLAIN)
    card.make_wait(waiter)
    assert "another job is ahead" in card.make_wait(low)
    getattr(waiter, fate)()
    holder.finish()
    assert low.receive() == 0


def test_a_killed_waiters_room_is_free_at_once(card):
    card.resize(64)
    waiter = card.start_asleep(40)
    low = card.start(40, **PLAIN, **LOW)
    card.make_wait(waiter)
    assert not low("take", 4)
    waiter.kill()
    assert low("take", 4)


def test_a_stopped_jobs_offer_is_not_waited_for(card):
    stopped, running = card.start(200, **LOW), card.start(200)
    stopped.stop()
    asker = card.start(**PLAIN)
    assert asker("take", 250)
    assert not asker("take", 200)
    asker.finish()
    stopped.resume()
    assert card.sleeps(stopped) == []
    card.machine.wait_for(lambda: card.sleeps(running))


@pytest.mark.parametrize("damage", ["garbage", "truncation", "removal"])
def test_a_waiter_outlasts_damage_to_the_ledger(card, damage):
    card.resize(64)
    waiter = card.start_asleep(40)
    holder = card.start(40, POOL_IDLE_MS=500)
    holder("busy", 1)
    card.make_wait(waiter)
    if damage == "removal":
        card.ledger().unlink()
    else:
        size = 200000 if damage == "garbage" else 0
        card.ledger().write_bytes(random.Random(1).randbytes(size))
    holder("busy", 0)
    assert waiter.receive() == 0
    assert holder("check") == 0


@pytest.mark.parametrize("name", ["sleeper", "read_at_exit"])
def test_half_asleep_waiters_give_way_to_each_other(card, name):
    """Neither fits unless the other gives up its pages, even at its exit."""
    card.resize(256)
    first = card.start(180, name)
    second = card.start(180, name)
    holder = card.start(100, "hold", **PLAIN)
    for job in [second, first]:
        card.make_wait(job)
    holder.finish()
    answer = 0 if name == "sleeper" else 1
    assert second.receive() == first.receive() == answer


def test_jobs_on_two_cards_do_not_deadlock(card):
    card.machine.cards = "32M,32M"
    jobs = [
        card.start(22, "use_two_cards", CUDA_VISIBLE_DEVICES=order)
        for order in ["0,1", "1,0", "0,1"]
    ]
    for _ in range(3):
        for job in jobs:
            job.send("check", 1)
        assert [job.receive() for job in jobs] == [1, 1, 1]


def test_the_ledger_stays_short_with_sleep_off(card):
    assert card.start(400, **PLAIN)
    assert not card.start(**PLAIN)("take", 200)
    assert card.ledger().stat().st_size == 128
