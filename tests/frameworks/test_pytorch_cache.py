"""When real PyTorch's cache is emptied, and that doing so harms no job."""

import pytest

MIB = 1 << 20
GIB = 1 << 30
EAGER = {"POOL_RECLAIM_MS": 0, "POOL_IDLE_MS": 10}


def test_a_cache_that_starves_another_library_is_emptied(torch):
    hopeless, possible = torch.run("torch_cases.py", "starve", POOL_LIMIT="10G").said
    assert hopeless == {"is_served": False, "held": 6 * GIB}
    assert possible == {"is_served": True, "held": 0}
    assert torch.inside()["reclaimed_bytes"] == 6 * GIB


def test_after_a_capture_the_log_names_the_holder_instead(torch):
    _, said = torch.run("torch_cases.py", "starve", "graph", POOL_LIMIT="10G").said
    assert not said["is_served"]
    assert said["held"] >= 6 * GIB
    refusal = torch.device()["last_refusal"]
    assert refusal["caller"] != "libc10_cuda.so"
    assert refusal["holders"] == [
        {"library": "libc10_cuda.so", "live_bytes": said["held"]}
    ]


def test_a_caller_that_holds_the_gil_is_refused_and_nothing_follows(torch):
    done = torch.run("torch_cases.py", "starve_with_the_gil", POOL_LIMIT="10G")
    assert done.said == [{"is_served": False, "held": 6 * GIB}]
    (error,) = torch.records("oom")
    assert error["frameworks"][0]["held_bytes"] == 6 * GIB


def test_an_idle_cache_goes_to_a_neighbour_that_asks(torch):
    settings = {"POOL_RECLAIM_MS": 3_600_000, "POOL_IDLE_MS": 100}
    done = torch.run("torch_cases.py", "neighbour", card="10G", **settings)
    assert done.said == [{"is_served": True}, {"held": 0}]


def test_an_idle_process_gives_its_cache_back(torch):
    settings = {"POOL_RECLAIM_MS": 300, "POOL_LOG_INTERVAL_MS": 50}
    with torch.paused("torch_cases.py", "rest", **settings) as job:
        torch.wait_for(
            lambda: any(
                device["peak_held_bytes"] >= 5 * GIB and device["held_bytes"] == GIB
                for sample in torch.records("sample")
                for device in sample["devices"]
            )
        )
    assert job.said[-1] == {"held": GIB}
    assert torch.inside()["reclaimed_bytes"] == 4 * GIB


@pytest.mark.parametrize(
    ("how", "reclaim_ms"), [("allocating", 1000), ("computing", 1000), ("blocked", -1)]
)
def test_otherwise_the_cache_is_never_touched(torch, how, reclaim_ms):
    settings = {"POOL_RECLAIM_MS": reclaim_ms, "POOL_LOG_INTERVAL_MS": 100}
    with torch.paused("torch_cases.py", "rest", how, **settings) as job:
        before = len(torch.records("sample"))
        torch.wait_for(lambda: len(torch.records("sample")) > before + 30)
        assert torch.device("sample")["frameworks"][0]["allocator"] == "native"
    assert job.said == [{"held": 5 * GIB}] * 2
    assert torch.inside()["reclaims"] == 0


def test_exits_at_random_moments_keep_their_status(torch):
    # The wait in site/ drops the GIL at exit, which could hide a fault of ours.
    ended = torch.run("torch_exits.py", 200, PYTHONPATH=None, **EAGER).said
    assert len(ended) == 200
    assert [end for end in ended if end["status"] != end["wanted"]] == []

    summaries = torch.records("summary")
    assert sorted(summary["pid"] for summary in summaries) == sorted(
        end["pid"] for end in ended
    )
    assert any(s["devices"][0]["frameworks"][0]["reclaims"] for s in summaries)


def test_each_worker_that_used_cuda_leaves_a_summary(torch):
    forked, spawned, last = torch.run("torch_cases.py", "workers", **EAGER).said
    sizes = dict(forked["workers"] + spawned["workers"])
    peaks = {
        summary["pid"]: device["frameworks"][0]["peak_live_bytes"]
        for summary in torch.records("summary")
        for device in summary["devices"]
    }
    assert len(sizes) == 4
    assert peaks.pop(last["parent"]) >= GIB
    assert peaks == sizes


@pytest.mark.parametrize("mode", ["cooperate", "takeover"])
def test_a_graph_capture_survives_and_replays(torch, mode):
    done = torch.run("torch_cases.py", "graph", POOL_FRAMEWORK=mode, **EAGER)
    assert done.said == [{"replayed": True}]


def test_compiled_graphs_work_on_default_settings(torch):
    (said,) = torch.run(
        *["torch_cases.py", "compiled"],
        TORCHINDUCTOR_COMPILE_THREADS=1,
        TORCHINDUCTOR_CACHE_DIR=torch.folder / "inductor",
        TRITON_HOME=torch.folder,
    ).said
    assert said["replays"] > 0
