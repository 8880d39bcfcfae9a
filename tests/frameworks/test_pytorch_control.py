"""vrampool release and limit on a running PyTorch job."""

import contextlib

import pytest
from support.control import command, json_command
from support.processes import started

MIB = 1 << 20
START = """
    import os, sys, torch
    def empty(mib): return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
    def pause(): print(os.getpid(), flush=True); input()
"""
KEEPS = {"POOL_RECLAIM_MS": -1, "POOL_PRESSURE": 0, "card": "4G"}


@contextlib.contextmanager
def paused(job):
    with started(**job.launch()) as process:
        yield int(process.stdout.readline())
        process.communicate("\n")
    assert process.returncode == 0


@pytest.fixture
def pytorch(trial):
    return trial("torch", START)


def test_a_paged_cache_goes_back_from_around_its_tensors(pytorch):
    script = "empty(1000); kept = empty(20); pause(); empty(900)"
    with paused(pytorch(script, GROWTH_MODE="elastic", **KEEPS)) as pid:
        answer = json_command("release", pid)
    assert answer["released_bytes"] >= 976 * MIB
    assert answer["staying_bytes"]["live"] == 20 * MIB


def test_a_cache_that_is_not_paged_is_emptied_as_far_as_it_can_be(pytorch):
    script = "blocks = empty(1000), empty(500); del blocks; kept = empty(20); pause()"
    with paused(pytorch(script, **KEEPS)) as pid:
        answer = json_command("release", pid)
    assert answer["released_bytes"] == 1000 * MIB
    assert answer["staying_bytes"]["cache"] == 480 * MIB
    assert "segments that also hold tensors" in answer["remark"]
    assert "GROWTH_MODE=elastic" in answer["remark"]


@pytest.mark.parametrize("mode", [None, "elastic"])
def test_under_a_limit_below_its_tensors_it_can_reuse_but_not_grow(pytorch, mode):
    script = """
        kept, step = empty(600), empty(400)
        empty(300)
        pause()
        free, total = torch.cuda.mem_get_info()
        assert free < 8 << 20 and 1000 << 20 <= total < 1100 << 20, (free, total)
        del step
        step = empty(400)
        try:
            empty(100)
        except torch.OutOfMemoryError:
            sys.exit(0)
        sys.exit("it grew")
    """
    with paused(pytorch(script, GROWTH_MODE=mode, **KEEPS)) as pid:
        assert "gave back 300.0 MiB" in command("limit", pid, "500M")
