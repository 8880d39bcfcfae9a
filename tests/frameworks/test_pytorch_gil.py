"""A pool's allocator may call Python under PyTorch's lock, so we must stay out."""

MIB = 1 << 20
EAGER = {"POOL_RECLAIM_MS": 0, "POOL_IDLE_MS": 10}


def test_python_is_entered_only_to_empty_the_cache(torch):
    done = torch.run("torch_watched.py", **EAGER)
    assert done.said == [{"calls": ["_cuda_emptyCache"]}]


def test_a_job_with_a_pool_is_never_entered(torch):
    assert torch.run("torch_watched.py", "pool", **EAGER).said == [{"calls": []}]
    assert torch.inside()["peak_live_bytes"] == (64 + 64 + 256) * MIB
    assert "because the job has made a MemPool" in torch.messages()
