"""The program that scripts/demo runs."""

import re

import pytest


@pytest.mark.parametrize("major", [12, 13])
def test_the_demo_fragments_and_recovers(vrampool, build_folder, major):
    program = build_folder / "src" / "cli" / f"demo-cuda{major}"
    if not program.exists():
        pytest.skip(f"the build found no CUDA {major} runtime")
    flags = ["--simulate", "24G", "--growth-mode", "fixed", "--limit", "4G"]
    done = vrampool("run", *flags, "--", program)
    assert done.returncode == 0, done.stderr

    _, fragmented, idled, _ = map(float, re.findall(r"index ([\d.]+)", done.stdout))
    assert fragmented > 70
    assert idled < 5
    assert "one block of 2016 MiB" in done.stdout
    assert "kept its address and its data" in done.stdout
