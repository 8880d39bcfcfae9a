"""Real PyTorch with its segments paged. The jobs check their own data."""

import pytest

MIB = 1 << 20
EAGER = {"POOL_RECLAIM_MS": 0, "POOL_IDLE_MS": 10}


@pytest.fixture
def paged(torch):
    """Runs a job under elastic, and gives what it said."""

    def run(*job, card="2G", **settings):
        settings = {"GROWTH_MODE": "elastic", "POOL_FRACTION": 1, **settings}
        (said,) = torch.run("torch_paged.py", *job, card=card, **settings).said
        assert all(
            device["frameworks"][0]["paged"]
            for device in torch.records("summary")[-1]["devices"]
        )
        assert torch.messages().count("lost track") == 0
        return said

    return run


def test_free_pages_serve_a_request_that_would_have_failed(torch, paged, paged_mode):
    assert paged("rescue", GROWTH_MODE=paged_mode) == {"peak_reserved": 3100}
    assert torch.device()["page_moves"] > 0
    assert torch.inside()["peak_live_bytes"] == 1724 * MIB
    assert not torch.records("oom")


@pytest.mark.parametrize(
    "settings",
    [{"POOL_VMM_PAGE": "32M"}, {"POOL_FREE": "deferred"}, {"POOL_LIMIT": "2G"}],
    ids=lambda settings: next(iter(settings)),
)
def test_other_settings_do_not_stop_that(paged, settings):
    card = "24G" if "POOL_LIMIT" in settings else "2G"
    assert paged("rescue", card=card, **settings) == {"peak_reserved": 3100}


def test_without_paging_that_request_fails(torch):
    assert torch.run("torch_paged.py", "fits", card="2G").said == [{"fits": False}]


def test_pages_that_went_back_return_for_a_tensor(torch, paged):
    # Scripts add the free figure to the cache's free bytes, so it must not rise.
    assert paged("regrow", POOL_RECLAIM_MS=500) == {"free_change": 0}
    assert torch.inside()["reclaimed_bytes"] >= 1376 * MIB


def test_a_job_that_fits_behaves_as_stock(torch, paged, paged_mode):
    (stock,) = torch.run("torch_paged.py", "steady", card="2G", pool=False).said
    assert stock["statistics"]["num_alloc_retries"] > 0
    # The job nearly fills the card, so a release could land in any later step.
    said = paged("steady", GROWTH_MODE=paged_mode, POOL_IDLE_MS=-1, POOL_PRESSURE=0)
    assert said["last_calls"] == [0, 0, 0]
    # Older versions choose between equal blocks by address, which a floor changes.
    if paged_mode == "elastic" or torch.name == "torch":
        assert said == stock


def test_giving_pages_back_changes_no_layout(torch, paged):
    (stock,) = torch.run("torch_paged.py", "steady", card="2G", pool=False).said
    said = paged("steady", **EAGER)
    assert (said["statistics"], said["layout"]) == (
        stock["statistics"],
        stock["layout"],
    )
    assert torch.inside()["reclaims"] > 0


def test_snapshots(paged):
    assert paged("snapshot") == {
        "segments": [1400, 1700],
        "allocated": [1400, 24, 1700],
        "functions": ["strand", "strand", "take_the_rest"],
    }


def test_the_profiler(paged):
    assert paged("profiler") == {"allocated": [1400, 24, 1700]}


@pytest.mark.parametrize("route", ["tensor", "raw"])
def test_a_hundred_errors_are_its_own_and_leak_nothing(torch, paged, route):
    assert paged("refusals", route) == {
        "errors": 100,
        "observed": 100,
        "counted": 100,
        "leaked": 0,
        "card": 0,
    }
    assert torch.records("oom")[0]["requested_bytes"] == 1000 * MIB
    assert torch.inside()["peak_live_bytes"] == 1724 * MIB


def test_a_graph_keeps_its_pages_under_pressure(paged):
    assert paged("graph_under_pressure") == {"kept": 1100}


def test_a_graph_keeps_its_pages_at_idle(paged):
    assert paged("graph_at_idle", **EAGER)["card"] >= 24 + 3 * 40


def test_so_does_one_that_is_built_by_hand(paged):
    assert paged("graph_by_hand", **EAGER) == {"statuses": [0] * 6}


def test_a_capture_survives_an_error(paged):
    assert paged("refusal_in_capture") == {"was_refused": True}


def test_reduce_overhead(torch, paged):
    said = paged(
        "compiled",
        TORCHINDUCTOR_COMPILE_THREADS=1,
        TORCHINDUCTOR_CACHE_DIR=torch.folder / "inductor",
        TRITON_HOME=torch.folder,
        **EAGER,
    )
    assert said["replays"] > 0


def test_a_mem_pool_is_paged_too(paged):
    assert paged("mem_pool") == {"segments": [1400]}


def test_work_on_another_stream_finishes_before_its_pages_go(paged):
    assert paged("record_stream") == {"status": 0, "copied": [6] * 32}


def test_another_library_gets_the_free_pages(paged):
    assert paged("other_library") == {"status": 0, "was_refused": True}


def test_a_shared_segment_gets_all_its_pages_and_keeps_them(paged):
    assert paged("share", **EAGER) == {"was_refused": True}


def test_so_does_one_whose_range_is_asked_for(paged):
    assert paged("address_range", **EAGER) == {"size": 1400, "card": 1400, "status": 0}


def test_two_cards(torch, paged):
    assert paged("two_cards", card="2G,2G", **EAGER) == {"cards": [24, 64]}


def test_data_loader_workers(paged):
    assert paged("data_loader", **EAGER) == {"batches": 12}


@pytest.mark.parametrize("pace", ["lazy", "background"])
def test_threads_at_random(torch, paged, pace):
    said = paged("random_threads", SIMGPU_PACE=pace, POOL_RECLAIM_MS=20, POOL_IDLE_MS=5)
    assert said.pop("refused") > 0
    assert said == {"finished": 3, "allocated": 0, "card": 0}
    assert torch.device()["page_moves"] > 0


def test_a_job_that_keeps_moving_pages_is_told(torch):
    settings = {"GROWTH_MODE": "elastic", "POOL_LOG": None}
    log = torch.run("torch_paged.py", "churn", card="2G", **settings).stderr
    assert "the job keeps moving pages" in log


@pytest.mark.parametrize("job", ["rescue", "settle"])
def test_one_that_moves_few_or_settles_is_not(torch, paged, job):
    paged(job)
    assert torch.device()["page_moves"] > 0
    assert torch.device()["keeps_moving_pages"] is False


def test_a_guard_that_fails_falls_back_with_one_line(torch):
    settings = {"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK": 1}
    job = ["torch_paged.py", "fits"]
    done = torch.run(*job, card="2G", GROWTH_MODE="elastic", **settings)
    assert done.said == [{"fits": False}]
    assert torch.messages().count("PyTorch's cache is not paged, because") == 1
    assert torch.inside()["peak_live_bytes"] == 1400 * MIB
    assert "elastic" not in torch.records("oom")[0]["advice"]
