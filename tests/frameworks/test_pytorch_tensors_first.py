"""What people read of a PyTorch job is about its tensors, not its segments."""

import getpass
import re
import subprocess

import pytest
from support.build import BUILD

GIB = 1 << 30
JOB = "torch_hoard.py"


def top_row(torch):
    """The first row of `top`, by its headings."""
    command = [BUILD / "vrampool", "top", torch.folder / "state"]
    lines = subprocess.check_output(command, text=True).splitlines()
    cells = [re.split(r"  +", line.strip()) for line in lines[1:3]]
    return dict(zip(*cells)) if cells else {}


@pytest.mark.parametrize(("mode", "free"), [(None, "12.00"), ("elastic", "15.00")])
def test_top_shows_tensors_what_could_go_back_idle_time_and_user(torch, mode, free):
    with torch.paused(JOB, GROWTH_MODE=mode, POOL_RECLAIM_MS=-1, POOL_PRESSURE=0):
        torch.wait_for(
            lambda: (
                (row := top_row(torch)).get("IDLE", "").endswith(" s")
                and row["TENSORS"] == "1.00 GiB"
            )
        )
        row = top_row(torch)
    sizes = [row[name] for name in ["CACHE", "HELD", "CAN FREE", "PEAK"]]
    assert sizes == ["15.00 GiB", "16.00 GiB", f"{free} GiB", "16.00 GiB"]
    assert (row["INDEX"], row["USER"]) == ("73%", getpass.getuser())


def test_the_summary_leads_with_tensors(torch):
    done = torch.run("torch_variable.py", POOL_LOG=None)
    peaks = (
        done.said[0]["allocated_bytes.all.peak"],
        done.said[0]["reserved_bytes.all.peak"],
    )
    tensors, cache = (f"{size / GIB:.2f} GiB" for size in peaks)
    assert f"device 0: peak {tensors} of tensors, {cache} with the cache" in done.stderr
    assert " live" not in done.stderr


def share_live(cells):
    return sum(map(int, cells)) / 9 / len(cells)


@pytest.mark.parametrize("allocator", [None, "expandable_segments:True"])
def test_the_map_shows_the_tensors_in_the_cache_at_its_peak(torch, allocator):
    torch.run("torch_variable.py", PYTORCH_ALLOC_CONF=allocator)
    device, at_peak = torch.device(), torch.inside()["at_peak"]
    assert device["peak_map_bytes"] == pytest.approx(at_peak["held_bytes"], rel=0.04)
    assert share_live(device["peak_map"]) == pytest.approx(
        at_peak["live_bytes"] / at_peak["held_bytes"], abs=0.06
    )
    assert device["peak_map_segments"]


def test_an_error_has_a_map_of_its_own_moment(torch):
    torch.run("torch_variable.py", card="10.25G", status=1)
    (error,) = torch.records("oom")
    (inside,) = error["frameworks"]
    assert error["map_bytes"] == inside["held_bytes"]
    assert share_live(error["map"]) == pytest.approx(
        inside["live_bytes"] / inside["held_bytes"], abs=0.02
    )
