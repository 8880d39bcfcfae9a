"""PyTorch's allocator in a C++ program, which has no Python to ask."""

import json
import subprocess

from support.build import BUILD

MIB = 1 << 20


def build_program(torch):
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    (cuda,) = (option["value"] for option in options if option["name"] == "cuda13_root")
    (packages,) = torch.python.parents[1].glob("lib/*/site-packages")
    libraries = packages / "torch/lib"
    runtime = packages / "nvidia/cu13/lib"
    program = torch.folder / "program"
    subprocess.run(
        ["c++", "-std=c++20", torch.jobs / "torch_program.cpp", "-o", program]
        + ["-isystem", packages / "torch/include", "-isystem", f"{cuda}/include"]
        + [f"-L{libraries}", "-lc10_cuda", "-lc10", runtime / "libcudart.so.13"]
        + [f"-Wl,-rpath,{libraries}:{runtime}"],
        check=True,
    )
    return program


def test_its_tensors_are_seen_and_its_segments_are_paged(torch):
    program = build_program(torch)

    def run(**settings):
        launch = torch.launch("", card="2G", **settings)
        launch["args"][-2:] = [program]
        return subprocess.run(**launch, check=True).stdout.strip()

    assert run() == "refused"
    assert torch.inside()["peak_live_bytes"] == 1400 * MIB
    assert torch.inside()["peak_stranded_bytes"] == 1376 * MIB
    assert torch.records("oom")[0]["cause"] == "fragmentation"

    assert run(POOL_STACKS=1) == "refused"
    (item,) = torch.device()["python_lines"]["at_peak"]
    assert (item["line"], item["live_bytes"]) == ("(no Python line)", 1400 * MIB)

    assert run(GROWTH_MODE="elastic") == "fits"
    assert torch.inside()["peak_live_bytes"] == 1724 * MIB
