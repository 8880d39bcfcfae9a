"""A pool's allocator may call Python under PyTorch's lock, so we must stay out."""

import pytest


@pytest.mark.parametrize(
    ("threads", "readers"), [("alone", ["main"]), ("threaded", [])]
)
def test_a_job_with_pools_is_read_only_by_a_lone_main_thread(torch, threads, readers):
    done = torch.run("torch_pools.py", threads, POOL_RECLAIM_MS=0)
    assert done.said == [{"readers": readers}]
    assert torch.inside()["peak_live_bytes"] == 128 << 20
