"""A floor that is hardly used yields to the other ranks of its job."""

import pytest

FIXED = {"GROWTH_MODE": "fixed", "POOL_FRACTION": 0.8, "POOL_IDLE_MS": 10}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "MASTER_ADDR": "localhost"}
LAUNCHERS = {
    "torchrun": {**TORCHRUN, "MASTER_PORT": 29500},
    "mpirun": {"PMIX_NAMESPACE": "prterun-host-7@1"},
    "srun": {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0},
    "a script": {"MASTER_PORT": 29500},
    "a parent": {"RANK": 0},
    "a group": {"POOL_GROUP": "team", "POOL_GROUP_LIMIT": "1000M"},
}


@pytest.fixture
def start_rank(machine, start_member):
    machine.cards = "1000M,1000M"

    def start(launcher="torchrun", **settings):
        return start_member(**{**FIXED, **LAUNCHERS.get(launcher, {}), **settings})

    return start


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_stray_block_does_not_keep_a_rank_from_its_card(start_rank, launcher):
    stray = start_rank(launcher)
    assert stray("take", 2)
    assert start_rank(launcher)("take", 780)


@pytest.mark.parametrize("mode", ["fixed", "naive_best_fit"])
@pytest.mark.parametrize("is_stray_first", [True, False])
def test_each_rank_ends_with_the_floor_of_its_own_card(
    machine, start_rank, backing, mode, is_stray_first
):
    settings = {"GROWTH_MODE": mode, "POOL_BACKING": backing}
    stray, owner = start_rank(**settings), start_rank(**settings)
    for rank in [stray, owner] if is_stray_first else [owner, stray]:
        assert rank("take", 2)
    assert stray("device", 1) == 0
    assert stray("take", 100)
    assert owner("take", 100)
    floor_mib = 800 if mode == "fixed" else 560
    machine.wait_for(lambda: owner("used") == floor_mib + 2)
    assert owner("take", 698)


def test_it_is_not_refilled_until_the_ranks_have_gone(
    machine, start_rank, start_member
):
    stray = start_rank(POOL_LOG_INTERVAL_MS=5)
    assert stray("take", 2)
    owner = start_rank(GROWTH_MODE=None, POOL_BACKING="none")
    assert owner("take", 780)
    owner("drop")
    ticks = len(machine.records("sample"))
    machine.wait_for(lambda: len(machine.records("sample")) > ticks + 20)
    assert owner("used") == 2
    owner.kill()
    machine.wait_for(lambda: stray("used") == 800)


def test_a_late_stray_block_takes_no_floor_at_all(start_rank):
    owner, stray = start_rank(), start_rank()
    assert owner("take", 100)
    assert stray("take", 2)
    assert stray("peak") <= 802


def test_a_forked_worker_is_a_rank(start_rank):
    parent = start_rank(None)
    assert parent("fork", 2)
    assert parent("take", 780)


def test_a_floor_in_real_use_is_kept(start_rank):
    busy = start_rank()
    assert busy("take", 100)
    busy("drop")
    assert start_rank()("fill", 50) <= 200


@pytest.mark.parametrize("launcher", [None, "torchrun"])
def test_another_job_is_not_given_the_floor(start_rank, launcher):
    assert start_rank(launcher)("take", 2)
    other = start_rank(launcher, MASTER_PORT=launcher and 29501, GROWTH_MODE=None)
    assert other("fill", 50) == 200


def test_floors_that_fit_together_are_both_kept(start_rank, start_member):
    ranks = [start_rank(POOL_FRACTION=0.4) for _ in range(2)]
    assert all(rank("take", 2) for rank in ranks)
    assert start_member()("fill", 50) == 200
