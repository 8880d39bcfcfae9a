"""Real PyTorch in several processes, without the pool and with it."""

import pytest

SETUPS = {
    "no_pool": {"pool": False},
    "default": {},
    "naive_best_fit": {"GROWTH_MODE": "naive_best_fit"},
    "fixed": {"GROWTH_MODE": "fixed", "POOL_FRACTION": 0.25},
}


def watched_processes(torch):
    return len({summary["pid"] for summary in torch.records("summary")})


@pytest.mark.parametrize("setup", SETUPS)
def test_two_processes_share_a_tensor(each_torch, setup):
    done = each_torch.run("torch_shared.py", "share", **SETUPS[setup])
    assert done.said == [{"was_read": True, "was_written": True}]
    assert watched_processes(each_torch) == (0 if setup == "no_pool" else 2)


@pytest.mark.parametrize(
    "settings",
    [
        {"pool": False},
        {},
        {"GROWTH_MODE": "naive_best_fit", "POOL_IDLE_MS": 1, "POOL_RECLAIM_MS": 0},
        {"POOL_FRAMEWORK": "takeover", "POOL_IDLE_MS": 1},
    ],
    ids=["no_pool", "default", "eager_passes", "takeover"],
)
def test_two_ranks_train_and_sum_their_gradients(each_torch, settings):
    done = each_torch.run("torch_shared.py", "train", card="8G,8G", **settings)
    assert {said["rank"]: said["gradients"] for said in done.said} == {0: [3], 1: [3]}
    assert watched_processes(each_torch) == (0 if "pool" in settings else 2)
    assert not each_torch.records("oom")
