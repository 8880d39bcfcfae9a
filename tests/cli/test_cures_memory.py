"""Jobs that lack memory are run again as their advice says, and then fit."""

import contextlib

import pytest
from support.advice import Advice
from support.build import BUILD
from support.control import StateFile, command, give_commands, start_command
from support.processes import started, wait_for
from support.trial import stop

MIB = 1 << 20

# Every second block is freed, and then one is wanted that fits in no gap.
GAPS = """
blocks = [take({mib}) for _ in range({count})]
give(*blocks[::2])
take(400)
"""


@pytest.mark.parametrize(
    "settings",
    [
        {"POOL_LIMIT": "256M"},
        {"POOL_FRACTION": 0.25},
        {"POOL_LIMIT": "512M", "POOL_FRACTION": 0.25},
        {"POOL_LIMIT": "256M", "POOL_FRACTION": 0.5, "POOL_BACKING": "none"},
        {"GROWTH_MODE": "fixed"},
        {"GROWTH_MODE": "fixed", "POOL_LIMIT": "256M"},
        {"GROWTH_MODE": "naive_best_fit", "POOL_VMM_PAGE": "auto"},
        {"POOL_GROUP": "team", "POOL_GROUP_LIMIT": "256M"},
        {"POOL_LIMIT": "256M", "SIMGPU_CONTEXT_BYTES": "40M"},
        {"POOL_LIMIT": "256M", "SIMGPU_CONTEXT_BYTES": "40M", "SIMGPU_DENY": "nvml"},
    ],
    ids=str,
)
def test_a_cap_is_raised_to_what_the_card_has(trial, settings):
    job = trial("take(200); take(400); take(350)", **settings)
    advice = job.fails("raise_cap")
    assert "GROWTH_MODE" not in advice.text
    job.following(advice).completes()


def test_other_devices_keep_their_own_limits(trial):
    script = "use_device(1); take(1500); use_device(0); take(500)"
    job = trial(script, card="1G,2G", POOL_LIMIT="0=256M,1=1600M")
    cured = job.following(job.fails("raise_cap")).completes()
    assert cured.settings["POOL_LIMIT"] == "0=1024M,1=1600M"


def test_managed_memory_is_no_part_of_the_need(trial):
    job = trial("take_managed(4000); take(200); take(400)", POOL_LIMIT="256M")
    advice = job.fails("raise_cap")
    assert advice.size_bytes("at least ") == 600 * MIB
    job.following(advice).completes()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"POOL_LIMIT": "800M", "POOL_FRACTION": 0.9},
        {"GROWTH_MODE": "fixed"},
        {"GROWTH_MODE": "fixed", "POOL_LIMIT": "800M"},
        {"POOL_GROUP": "team", "POOL_GROUP_LIMIT": "800M"},
        {"SIMGPU_CONTEXT_BYTES": "100M"},
        {"SIMGPU_CONTEXT_BYTES": "100M", "SIMGPU_DENY": "nvml"},
    ],
    ids=str,
)
def test_a_card_of_the_size_that_is_named_is_enough(trial, settings):
    job = trial("take(700); take(1353)", **settings)
    advice = job.fails("larger_card")
    card = advice.size_bytes("at least ")
    assert card < 2200 * MIB
    job.following(advice).but(card=card).completes()


@pytest.mark.parametrize("size", ["2**63", "2**64 - 4096"])
def test_a_request_that_no_card_has_room_for(trial, size):
    job = trial(f"take(1); take(({size}) / MIB)", POOL_LIMIT="256M")
    assert job.fails("larger_card").size_bytes("at least ") >= 1 << 60


@pytest.mark.parametrize("settings", [{}, {"POOL_BACKING": "none"}], ids=str)
def test_gaps_in_the_drivers_pool_are_cured_by_mapping(trial, settings):
    script = GAPS.format(mib=20, count=40)
    script = script.replace("take", "take_ordered").replace("give", "give_ordered")
    job = trial(script, **settings)
    job.following(job.fails("map_pages", "fragmentation")).completes()


@pytest.mark.parametrize(("page", "card"), [("32M", "1G"), ("auto", "24G")])
def test_gaps_within_large_pages_are_cured_by_small_ones(trial, page, card):
    script = GAPS.format(mib=8, count=100)
    if page == "auto":
        script = "take(23 * 1024)" + script
    job = trial(script, card=card, GROWTH_MODE="elastic", POOL_VMM_PAGE=page)
    job.following(job.fails("smaller_pages", "fragmentation")).completes()


MIXED = """
pairs = [(take(0.5), take(0.5)) for _ in range(800)]
give(*(brief for lasting, brief in pairs))
"""


def grouped(job):
    mixed = "[(take(0.5), take(0.5)) for _ in range(800)]"
    apart = "[take(0.5) for _ in range(800)], [take(0.5) for _ in range(800)]"
    return job.edited(mixed, f"zip({apart})")


@pytest.mark.parametrize("mode", [None, "elastic"])
def test_small_blocks_that_last_are_taken_first(trial, mode):
    job = trial(MIXED + "take(400)", GROWTH_MODE=mode)
    advice = job.fails("group_blocks", "fragmentation")
    grouped(job.following(advice)).completes()


def test_stranded_memory_has_one_advice_in_the_summary_and_the_report(trial):
    job = trial(MIXED + "take(400)", card="2G")
    advice = job.is_advised("group_blocks")
    assert job.summary_advice() == [advice.text]
    assert job.device()["peak_held_bytes"] == 1200 * MIB
    grouped(job).but(POOL_LIMIT="820M").completes()


def test_memory_is_freed_before_a_capture(trial):
    script = "block = take(700); begin_capture(); give(block); take(800)"
    job = trial(script, POOL_FREE="deferred")
    job.fails("free_before_capture")
    job.edited(
        "begin_capture(); give(block)", "give(block); synchronise(); begin_capture()"
    ).completes()


@pytest.mark.parametrize(
    "settings",
    [
        {"GROWTH_MODE": "fixed"},
        {"GROWTH_MODE": "naive_best_fit"},
        {"POOL_FLOOR": "800M"},
    ],
    ids=str,
)
def test_a_neighbour_with_a_floor_releases_it(trial, settings):
    neighbour, job = trial("take(100)", **settings), trial("take(600)")
    with neighbour.as_neighbour(spare_bytes=500 * MIB) as pid:
        advice = job.fails("neighbour_release", "card_full")
        assert list(advice.processes) == [pid]
        assert advice.processes[pid].endswith("job.py")
        give_commands(advice)
        job.following(advice).completes()


@pytest.mark.parametrize("mode", ["fixed", "naive_best_fit"])
def test_a_neighbour_that_no_command_reaches_is_restarted(trial, tmp_path, mode):
    neighbour, job = trial("take(100)", GROWTH_MODE=mode), trial("take(600)")
    with neighbour.as_neighbour(spare_bytes=500 * MIB) as pid:
        StateFile(tmp_path / "state", pid).move_to_another_container()
        advice = job.fails("neighbour_cache", "card_full")
    assert list(advice.processes) == [pid]
    with neighbour.following(advice, whose="neighbour").as_neighbour():
        job.following(advice).completes()


def test_an_idle_neighbour_is_put_to_sleep(trial, tmp_path):
    neighbour, job = trial("take(700)", POOL_SLEEP="manual"), trial("take(600)")
    with neighbour.as_neighbour() as pid:
        wait_for(lambda: StateFile(tmp_path / "state", pid)["sleepable_mib"])
        advice = job.fails("neighbour_sleep", "card_full")
        assert advice.size_bytes("move ") == 700 * MIB
        give_commands(advice)
        job.following(advice).completes()


def test_a_job_that_is_refused_for_a_waiter_is_given_priority(trial):
    waiter = trial("take(600)", POOL_SLEEP="manual")
    job = trial("take(200)", POOL_PRIORITY="low")
    with waiter.as_neighbour() as pid:
        command("sleep", pid)
        waking = start_command("wake", pid, "--wait", "3600s")
        with trial("take(600)").as_neighbour(), waking:
            wait_for(lambda: "waits to wake" in waiter.messages())
            advice = job.fails("raise_priority", "priority")
            record = job.records("oom")[-1]
            assert record["card_free_bytes"] == advice.size_bytes() == 424 * MIB
            assert record["other_bytes"] == 600 * MIB
            job.edited("200", "500").fails("neighbour_busy", "card_full")
            job.following(advice).completes()


def test_a_neighbour_that_cannot_sleep_is_not_asked_to(trial, tmp_path):
    script = f"take(700); ctypes.CDLL('{BUILD}/tests/e2e/libmpi_lookalike.so')"
    neighbour, job = trial(script, POOL_SLEEP="manual"), trial("take(600)")
    with neighbour.as_neighbour() as pid:
        state = StateFile(tmp_path / "state", pid)
        count = state["sample_count"]
        wait_for(lambda: state["sample_count"] > count + 3)
        job.fails("neighbour_busy")


def test_a_limit_that_a_command_has_set_is_raised_by_another(trial):
    script = """
        take(100)
        print(os.getpid(), flush=True); input()
        print(try_to_take(600), flush=True); input()
        take(600)
    """
    job = trial(script, POOL_LIMIT="900M")
    with started(**job.launch()) as process:
        command("limit", process.stdout.readline().strip(), "200M")
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "False\n"
        wait_for(lambda: job.records("oom"))
        advice = Advice(job.records("oom")[-1]["advice"])
        assert "POOL_" not in advice.text
        give_commands(advice)
        process.communicate("\n")
    assert process.returncode == 0


def test_a_member_of_the_group_is_named_before_a_larger_stranger(trial):
    group = {"card": "4G", "POOL_GROUP": "team", "POOL_GROUP_LIMIT": "1G"}
    stranger = trial("take(100)", card="4G", POOL_FLOOR="2G")
    member = trial("take(100)", POOL_FLOOR="800M", **group)
    job = trial("take(600)", **group)
    with (
        stranger.as_neighbour(spare_bytes=1900 * MIB),
        member.as_neighbour(spare_bytes=700 * MIB) as pid,
    ):
        advice = job.fails("neighbour_release", "group")
        assert list(advice.processes) == [pid]
        give_commands(advice)
        job.following(advice).completes()


@pytest.mark.parametrize("own_limit", ["1G", "4G"])
def test_a_group_whose_members_use_their_memory_gets_more(trial, own_limit):
    group = {"card": "4G", "POOL_GROUP": "team"}
    member = trial("take(800)", POOL_GROUP_LIMIT="1G", **group)
    job = trial("take(600)", POOL_GROUP_LIMIT=own_limit, **group)
    with member.as_neighbour():
        advice = job.fails("raise_cap", "group")
    assert "for every member" in advice.text
    cured = job.following(advice)
    with member.but(settings=cured.settings).as_neighbour():
        cured.completes()


def test_as_many_idle_neighbours_are_named_as_it_takes(trial):
    neighbour, job = trial("take(10)", POOL_FLOOR="300M"), trial("take(600)")
    with contextlib.ExitStack() as stack:
        pids = {stack.enter_context(neighbour.as_neighbour(290 * MIB)) for _ in "abc"}
        advice = job.fails("neighbour_release")
        assert len(advice.processes) == 2 and set(advice.processes) < pids
        give_commands(advice)
        job.completes()


@pytest.mark.parametrize(
    "kind", ["plain", "no NVML", "another state folder", "no vrampool", "capped job"]
)
def test_a_neighbour_that_uses_its_memory_is_stopped(trial, tmp_path, kind):
    neighbour = trial(
        "take(700)",
        flags=["--no-pool"] if kind == "no vrampool" else [],
        **{"POOL_STATE_DIR": tmp_path / "other"} if "folder" in kind else {},
    )
    job = trial(
        "take(2); take(600)",
        SIMGPU_DENY="nvml" if kind == "no NVML" else None,
        POOL_LIMIT="500M" if kind == "capped job" else None,
    )
    with neighbour.as_neighbour() as pid:
        advice = job.fails("neighbour_busy")
        assert list(advice.processes) == [pid]
        assert advice.processes[pid].endswith("job.py")
        assert advice.size_bytes("holding ") == 700 * MIB
        stop(pid)
        job.following(advice).completes()


def test_as_many_busy_neighbours_are_named_as_it_takes(trial):
    job = trial("take(2); take(700)")
    neighbours = [trial("take(100)"), trial("take(400)"), trial("take(300)")]
    neighbours[2].flags = ["--no-pool"]
    with contextlib.ExitStack() as stack:
        pids = [stack.enter_context(each.as_neighbour()) for each in neighbours]
        advice = job.fails("neighbour_busy")
        assert list(advice.processes) == pids[1:]
        for pid in advice.processes:
            stop(pid)
        job.completes()


def test_a_small_neighbour_is_not_blamed_for_one_that_cannot_be_named(trial):
    job = trial("take(3000)", card="4G", SIMGPU_DENY="nvml")
    with trial("take(10)", card="4G").as_neighbour():
        with trial("take(2048)", card="4G", flags=["--no-pool"]).as_neighbour():
            advice = job.fails("neighbour_unknown", "card_full")
        assert advice.size_bytes() == 2048 * MIB
        job.following(advice).completes()


def test_a_job_that_loads_no_nvml_still_blames_a_neighbour(trial):
    job = trial("take(2); take(600)", POOL_OVERHEAD="10M")
    with trial("take(700)", flags=["--no-pool"]).as_neighbour():
        advice = job.fails("neighbour_unknown", "card_full")
    job.following(advice).completes()
