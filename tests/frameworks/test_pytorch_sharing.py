"""Real PyTorch in several processes, without the pool and with it."""

import pytest

SETUPS = {
    "no_pool": {"pool": False},
    "default": {},
    "elastic": {"GROWTH_MODE": "elastic"},
    "naive_best_fit": {"GROWTH_MODE": "naive_best_fit"},
    "fixed": {"GROWTH_MODE": "fixed", "POOL_FRACTION": 0.25},
}


def watched_processes(torch):
    return len({summary["pid"] for summary in torch.records("summary")})


@pytest.mark.parametrize("setup", SETUPS)
def test_two_processes_share_a_tensor(torch, setup):
    done = torch.run("torch_shared.py", "share", **SETUPS[setup])
    assert done.said == [{"was_read": True, "was_written": True}]
    assert watched_processes(torch) == (0 if setup == "no_pool" else 2)


@pytest.mark.parametrize("growth", [None, "auto_growth"])
def test_a_reader_without_vrampool_opens_a_tensor(torch, growth):
    done = torch.run("torch_shared.py", "share_with_a_plain_reader", GROWTH_MODE=growth)
    assert done.said == [{"was_read": True, "was_written": True}]
    assert watched_processes(torch) == 1


def assert_two_ranks_train(torch, **settings):
    done = torch.run("torch_shared.py", "train", card="8G,8G", **settings)
    assert {said["rank"]: said["gradients"] for said in done.said} == {0: [3], 1: [3]}
    assert not torch.records("oom")


@pytest.mark.parametrize("setup", ["no_pool", "default", "elastic"])
def test_two_ranks_train_and_sum_their_gradients(torch, setup):
    eager = {"POOL_IDLE_MS": 1, "POOL_RECLAIM_MS": 0} if setup != "default" else {}
    assert_two_ranks_train(torch, **SETUPS[setup], **eager)
    assert watched_processes(torch) == (0 if setup == "no_pool" else 2)


# The current PyTorch cannot end a process group on that allocator.
@pytest.mark.parametrize("torch", ["torch-2.11"], indirect=True)
def test_two_ranks_train_under_takeover(torch):
    assert_two_ranks_train(torch, POOL_FRAMEWORK="takeover", POOL_IDLE_MS=1)
    assert torch.inside()["allocator"] == "cudaMallocAsync"
