"""Real PyTorch: training, caps, its fragmentation, and the cure."""

import pytest

MIB = 1 << 20
GIB = 1 << 30
ALLOCATORS = {
    "native": None,
    "expandable_segments": "expandable_segments:True",
    "cudaMallocAsync": "backend:cudaMallocAsync",
}


def test_models_train_in_every_mode(torch, modes):
    growth, mode = modes
    (said,) = torch.run(
        *["torch_train.py", "transformer", "conv_net", "gpt2"],
        GROWTH_MODE=growth,
        POOL_FRAMEWORK=mode,
    ).said
    assert said["backend"] == ("cudaMallocAsync" if mode == "takeover" else "native")
    inside = torch.inside()
    assert inside["name"] == "pytorch"
    assert inside["paged"] is (mode == "auto" and growth not in (None, "auto_growth"))
    if mode == "ignore":
        assert inside["live_bytes"] is inside["fragmentation_percent"] is None
    else:
        assert inside["allocator"] == said["backend"]
        assert inside["peak_live_bytes"] == said["peak_live_bytes"]
    assert inside["peak_held_bytes"] == said["peak_held_bytes"]
    if mode == "takeover":
        assert torch.device()["ordered_backing"] == "vmm"
        assert torch.device()["peak_live_bytes"] == said["peak_live_bytes"]
    assert not torch.records("oom")


def test_fragmentation_is_named_and_the_advice_cures_it(torch):
    (roomy,) = torch.run("torch_variable.py", card="80G").said
    live_peak = roomy["allocated_bytes.all.peak"]
    at_peak = torch.inside()["at_peak"]
    assert 0 < at_peak["stranded_bytes"] <= roomy["inactive_split_bytes.all.peak"]
    assert at_peak["fragmentation_percent"] > 0

    failed = torch.run("torch_variable.py", card=int(live_peak * 1.05), status=1)
    assert "torch.OutOfMemoryError" in failed.stderr
    (statistics,) = failed.said
    (error,) = torch.records("oom")
    (inside,) = error["frameworks"]
    assert (error["cause"], error["recovered"]) == ("fragmentation", False)
    assert error["advice"].startswith("GROWTH_MODE=elastic")
    assert inside["live_bytes"] == statistics["allocated_bytes.all.current"]
    assert inside["held_bytes"] == statistics["reserved_bytes.all.current"]
    assert inside["stranded_bytes"] == statistics["inactive_split_bytes.all.current"]
    assert inside["largest_free_bytes"] < error["requested_bytes"]

    for cure in {"GROWTH_MODE": "elastic"}, {"POOL_FRAMEWORK": "takeover"}:
        torch.run("torch_variable.py", card=int(live_peak * 1.015), **cure)
        assert not torch.records("oom")


def test_a_trace_holds_each_tensor(torch):
    trace = torch.folder / "trace.csv"
    (said,) = torch.run("torch_variable.py", POOL_TRACE=trace).said
    played = torch.ask("replay", trace, "--simulate", "24G")
    assert played["allocations"] == said["allocation.all.allocated"]
    assert played["peak_live_bytes"] == said["requested_bytes.all.peak"]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_fraction_holds_each_allocator(torch, allocator):
    (said,) = torch.run(
        *["torch_cases.py", "fill"],
        POOL_FRACTION=0.3,
        PYTORCH_ALLOC_CONF=ALLOCATORS[allocator],
    ).said
    cap = int(0.3 * 24 * GIB)
    assert abs(said["total"] - cap) < MIB
    assert cap - 128 * MIB < said["got"] <= said["card"] <= cap
    (error,) = torch.records("oom")
    assert (error["cause"], error["caller"]) == ("cap", "libc10_cuda.so")
    assert torch.inside()["allocator"] == allocator


def test_its_own_fraction_multiplies_the_cap(torch):
    (said,) = torch.run("torch_cases.py", "own_fraction", POOL_FRACTION=0.5).said
    assert said["got"] == 6 * GIB
    (error,) = torch.records("oom")
    assert "set_per_process_memory_fraction" in error["advice"]


def test_without_nvml_the_error_is_plain_and_explained(torch):
    # PyTorch 2.11 asserts that NVML starts while it words its own error.
    asserts = torch.name == "torch-2.11"
    done = torch.run(
        *["torch_cases.py", "fill"],
        status=int(asserts),
        POOL_LIMIT="1G",
        SIMGPU_DENY="nvml",
        POOL_LOG=None,
    )
    if asserts:
        assert "nvmlInit_v2_() INTERNAL ASSERT FAILED" in done.stderr
    else:
        assert done.said[0]["got"] == GIB
    assert done.stderr.count("out of memory on device 0") == 1
    assert "cause: cap" in done.stderr
    assert "raise POOL_LIMIT" in done.stderr


def test_a_refusal_that_it_recovers_from_is_no_alarm(torch):
    assert torch.run("torch_cases.py", "recover", card="8G").said == [{"retries": 1}]
    assert not torch.records("oom")
    assert torch.device()["last_refusal"]["recovered"]


def test_takeover_keeps_its_statistics_right(torch):
    full, emptied = torch.run(
        "torch_cases.py", "statistics", POOL_FRAMEWORK="takeover"
    ).said
    assert (full["live"], full["peak"]) == (GIB, 3 * GIB)
    assert full["held"] >= 3 * GIB
    assert emptied["live"] == GIB >= emptied["peak"]
    assert GIB <= emptied["held"] <= GIB + 64 * MIB


def test_the_workspace_probe_takes_no_memory(torch):
    search, lookalike = torch.run(
        "torch_cases.py", "convolution_search", card="4G", POOL_FRAMEWORK="takeover"
    ).said
    assert search["probes"] > 0
    assert search["peak"] <= search["card"] < 128 * MIB
    assert lookalike == {"missed": 0, "last": 7}
    assert not torch.records("oom")


def test_the_users_own_setting_wins_over_takeover(torch):
    torch.run(
        *["torch_cases.py", "statistics"],
        POOL_FRAMEWORK="takeover",
        PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True",
    )
    assert "no effect on pytorch, whose allocator is expandable" in torch.messages()


@pytest.mark.parametrize("allocator", ["native", "expandable_segments"])
def test_stranded_bytes_are_what_emptying_cannot_give_back(torch, allocator):
    settings = {"PYTORCH_ALLOC_CONF": ALLOCATORS[allocator]}
    (said,) = torch.run("torch_cases.py", "strand", **settings).said
    assert torch.inside()["stranded_bytes"] == said["left"] > 0


def test_a_job_that_ends_before_our_threads_run_is_still_seen(torch):
    (said,) = torch.run("torch_cases.py", "strand", LD_PRELOAD=torch.late_threads).said
    assert torch.inside()["stranded_bytes"] == said["left"] > 0


def test_without_cuda_there_is_no_thread_or_log(torch):
    (said,) = torch.run("torch_cases.py", "cpu_only", POOL_FRAMEWORK="takeover").said
    assert said["threads"]
    assert not any(name.startswith("vrampool") for name in said["threads"])
    assert torch.log.read_text() == ""
