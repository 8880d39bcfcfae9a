"""What a job sets for PyTorch's allocator keeps holding, or the log warns."""

import pytest
from support.build import BUILD

GIB = 1 << 30
TAKEOVER = {"POOL_FRAMEWORK": "takeover"}
SAVER = BUILD / "tests/e2e/libmemory_saver.so"


@pytest.mark.parametrize(
    "settings", [TAKEOVER, {"GROWTH_MODE": "elastic"}, {"GROWTH_MODE": "fixed"}]
)
def test_its_own_fraction_holds(torch, settings):
    done = torch.run("torch_cases.py", "own_fraction", POOL_FRACTION=0.5, **settings)
    assert done.said[0]["got"] == 6 * GIB
    assert "allocator setting" not in torch.messages()


@pytest.mark.parametrize(
    "how", ["PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "call"]
)
def test_a_setting_that_comes_after_takeover_gets_a_warning(torch, how):
    if (torch.name, how) == ("torch-2.11", "call"):
        pytest.skip("this PyTorch does not show its settings")
    torch.run("torch_cases.py", "configure_late", how, **TAKEOVER)
    assert '"max_split_size_mb:64" does not reach' in torch.messages()


def test_takeover_leaves_the_allocator_to_a_preloaded_memory_saver(torch):
    torch.run("torch_cases.py", "load", SAVER, LD_PRELOAD=SAVER, **TAKEOVER)
    assert torch.inside()["allocator"] == "native"
    assert "which torch_memory_saver needs" in torch.messages()


def test_a_memory_saver_that_comes_later_gets_a_warning(torch):
    torch.run("torch_cases.py", "load", SAVER, **TAKEOVER)
    assert "pause() frees nothing" in torch.messages()


def test_a_floor_that_would_undo_a_pause_gets_a_warning(torch, paged_mode):
    torch.run("torch_cases.py", "load", SAVER, GROWTH_MODE=paged_mode)
    assert ("back into the floor" in torch.messages()) == (paged_mode != "elastic")
