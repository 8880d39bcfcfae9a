"""A pool's allocator may call Python under PyTorch's lock, so we must stay out."""

MIB = 1 << 20
EAGER = {"POOL_RECLAIM_MS": 0, "POOL_IDLE_MS": 10}


def test_python_is_entered_only_to_empty_the_cache(torch):
    done = torch.run("torch_watched.py", **EAGER)
    assert done.said == [{"calls": ["_cuda_emptyCache"]}]


def test_its_stream_ordered_allocator_is_read_without_its_lock(torch):
    done = torch.run("torch_watched.py", "briefly", POOL_FRAMEWORK="takeover")
    assert done.said == [{"calls": []}]
    assert torch.inside()["peak_live_bytes"] == (64 + 256) * MIB


def test_an_error_is_logged_without_a_survey_of_the_tensors(torch):
    assert torch.run("torch_watched.py", "error").said == [{"calls": []}]
    assert len(torch.records("oom")) == 1


def test_a_cache_is_not_emptied_while_work_is_pending(torch):
    done = torch.run("torch_cases.py", "starve_with_work_pending", POOL_LIMIT="10G")
    assert done.said == [{"is_served": False, "is_done": False}, {"is_served": True}]


def test_a_job_with_a_pool_is_never_entered(torch):
    assert torch.run("torch_watched.py", "pool", **EAGER).said == [{"calls": []}]
    assert torch.inside()["peak_live_bytes"] == (64 + 64 + 256) * MIB
    assert "because the job has made a MemPool" in torch.messages()
