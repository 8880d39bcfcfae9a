"""Real PyTorch with POOL_SPILL. The jobs check their own data."""

import pytest

MIB = 1 << 20


@pytest.fixture
def spill(torch):
    """Runs a case, and gives what it said and the most MiB that were spilled."""

    def run(case, **settings):
        settings |= {"POOL_SPILL": "512M", "POOL_FRACTION": 1, "POOL_RECLAIM_MS": -1}
        (said,) = torch.run("torch_spill.py", case, card="1G", **settings).said
        return said, torch.device()["peak_spilled_bytes"] // MIB

    return run


def test_a_segment_spills_when_it_is_asked_for_again(torch, spill):
    said, mib = spill("segment")
    assert said == {"refused": True, "retries": 1, "free": 0, "intact": True}
    assert 176 <= mib <= 200
    assert "has spilled to the host" in torch.messages()


def test_a_tensors_absent_pages_spill(spill):
    said, mib = spill("absent_pages")
    assert said == {"new_segments": 0, "intact": True}
    assert 196 <= mib <= 220


def test_a_capture_spills_at_its_only_request(spill):
    said, mib = spill("capture")
    assert said == {"intact": True}
    assert mib >= 176


def test_cudnns_search_for_a_workspace_does_not_spill(spill):
    said, mib = spill("search", SIMGPU_CUDNN_WORKSPACE_MIB=400)
    assert said["errors"] > 0
    assert mib == 0
