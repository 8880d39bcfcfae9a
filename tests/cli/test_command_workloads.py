"""Real workloads' traces, which are kept beside the checkout and not in it."""

import csv
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "traces"
TRACES = sorted(FOLDER.glob("*.csv"))
ROOMY_CARD = ["--simulate", "80G"]

pytestmark = pytest.mark.skipif(not TRACES, reason=f"there are no traces in {FOLDER}")
each_trace = pytest.mark.parametrize("trace", TRACES, ids=[t.stem for t in TRACES])


def peak_live_bytes(trace):
    """Counted here, so that the command's own figure is checked too."""
    sizes, live, peak = {}, 0, 0
    with trace.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["op"] == "alloc":
                sizes[row["id"]] = int(row["bytes"])
                live += sizes[row["id"]]
                peak = max(peak, live)
            else:
                live -= sizes.pop(row["id"])
    return peak


@each_trace
@pytest.mark.parametrize("backing", ["driver", "vmm"])
@pytest.mark.parametrize("calls", ["malloc", "async"])
def test_replays_intact(vrampool, trace, backing, calls):
    result = vrampool.replay(trace, *ROOMY_CARD, "--backing", backing, "--calls", calls)
    assert result["fits"] and result["data_intact"]
    pool = result["devices"][0]["pool"]
    assert pool["allocations"] == result["allocations"]
    assert pool["peak_live_bytes"] == result["peak_live_bytes"]


@each_trace
def test_fits_a_card_just_over_its_live_bytes(vrampool, trace):
    peak = peak_live_bytes(trace)
    card = str(peak * 1015 // 1000)
    result = vrampool.replay(
        trace, "--simulate", card, "--backing", "vmm", "--calls", "async"
    )
    assert result["fits"] and result["data_intact"]
    assert result["peak_live_bytes"] == peak


@each_trace
def test_large_pages_cut_the_driver_time(vrampool, trace):
    def modelled_ms(page):
        result = vrampool.replay(
            trace, *ROOMY_CARD, "--backing", "vmm", "--vmm-page", page
        )
        assert result["fits"] and result["data_intact"]
        return result["modelled_driver_ms"]

    assert modelled_ms("32M") < modelled_ms("2M") / 5


def test_steady_training_mostly_hits_the_pool(vrampool):
    pool = vrampool.replay(FOLDER / "lm_fixed.csv", *ROOMY_CARD)["devices"][0]["pool"]
    assert pool["pool_hits"] > 0.9 * pool["allocations"]
