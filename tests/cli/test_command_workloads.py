"""Whole workloads' traces: generated ones, and recorded ones where there are any.

TRACE_DIR names the folder of recorded traces, as it does for scripts/bench.
"""

import csv
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
NAMED_FOLDER = os.environ.get("TRACE_DIR")
RECORDED = sorted(Path(NAMED_FOLDER or CHECKOUT / "../shared/traces").glob("*.csv"))
assert RECORDED or not NAMED_FOLDER, f"TRACE_DIR has no CSV file: {NAMED_FOLDER}"
ROOMY_CARD = ["--simulate", "80G"]

# The figures in docs/performance.md hold for exactly these bytes.
DIGESTS = {
    "fixed_shape": "8e7e2314c3a8c54e",
    "key_value_cache": "dcd3e05337d9ef64",
    "train_and_evaluate": "6aca7b565b2b36ee",
    "variable_images": "f994e150a319449b",
    "variable_length": "8561b7d923b8ad31",
}


def generate(folder, seed):
    generator = CHECKOUT / "tests" / "bench" / "generator"
    subprocess.run([sys.executable, generator, "--seed", str(seed), folder], check=True)
    return folder


def digests(folder):
    return {
        path.stem: hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        for path in folder.iterdir()
    }


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("generated"), seed=0)


@pytest.fixture(params=DIGESTS)
def trace(request, generated):
    """A test may pass a recorded trace's path instead of a workload's name."""
    is_recorded = request.param in RECORDED
    return request.param if is_recorded else generated / f"{request.param}.csv"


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


def test_a_seed_gives_the_same_bytes_everywhere(generated):
    assert digests(generated) == DIGESTS


def test_another_seed_gives_other_traces(tmp_path):
    other = digests(generate(tmp_path, seed=1))
    assert other.keys() == DIGESTS.keys()
    assert not set(other.values()) & set(DIGESTS.values())


@pytest.mark.parametrize("backing", ["driver", "vmm"])
@pytest.mark.parametrize("calls", ["malloc", "async"])
def test_replays_intact(vrampool, trace, backing, calls):
    result = vrampool.replay(trace, *ROOMY_CARD, "--backing", backing, "--calls", calls)
    assert result["fits"] and result["data_intact"]
    pool = result["devices"][0]["pool"]
    assert pool["allocations"] == result["allocations"]
    assert pool["peak_live_bytes"] == result["peak_live_bytes"]


@pytest.mark.parametrize(
    "trace", [*DIGESTS, *RECORDED], ids=lambda each: Path(each).name, indirect=True
)
def test_fits_a_card_just_over_its_live_bytes(vrampool, trace):
    peak = peak_live_bytes(trace)
    card = str(peak * 1015 // 1000)
    result = vrampool.replay(
        trace, "--simulate", card, "--backing", "vmm", "--calls", "async"
    )
    assert result["fits"] and result["data_intact"]
    assert result["peak_live_bytes"] == peak


def test_large_pages_cut_the_driver_time(vrampool, trace):
    def modelled_ms(page):
        result = vrampool.replay(
            trace, *ROOMY_CARD, "--backing", "vmm", "--vmm-page", page
        )
        assert result["fits"] and result["data_intact"]
        return result["modelled_driver_ms"]

    assert modelled_ms("32M") < modelled_ms("2M") / 5


def test_steady_training_mostly_hits_the_pool(vrampool, generated):
    result = vrampool.replay(generated / "fixed_shape.csv", *ROOMY_CARD)
    pool = result["devices"][0]["pool"]
    assert pool["pool_hits"] > 0.9 * pool["allocations"]
