"""A bundle runs whole, once it is moved and all that made it is gone."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hardware.kit.machine import find_nvcc
from hardware.kit.parts import PARTS
from hardware.kit.parts.training import MODES
from support.build import CHECKOUT
from support.processes import clean_environment

DEADLINE_S = 2400
pytestmark = [pytest.mark.kit, pytest.mark.timeout(DEADLINE_S + 900)]
INSTALLERS = ("pip", "pip3", "apt", "apt-get", "meson", "ninja", "git")


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def make_bundle(folder):
    """From a copy of the checkout, which is then removed with its build."""
    copy = folder / "checkout"
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    options = {"env": clean_environment({"BUILD_DIR": None}), "cwd": folder}
    subprocess.check_call([copy / "scripts/build", "-Dtests=disabled"], **options)
    subprocess.check_call([copy / "scripts/hardware", "--bundle", "made"], **options)
    shutil.rmtree(copy)
    return (folder / "made").rename(folder / "moved kit")


def python_flags(folder):
    frameworks = Path(os.environ["FRAMEWORKS_DIR"])
    # CuPy's wheel needs NVIDIA's math libraries, which came with JAX.
    libraries = ":".join(map(str, frameworks.glob("jax/lib/*/*/nvidia/*/lib")))
    cupy = write_script(
        folder / "cupy-python",
        f'LD_LIBRARY_PATH="$LD_LIBRARY_PATH:{libraries}" '
        f'exec "{frameworks}/cupy/bin/python" "$@"',
    )
    return [
        *("--torch", frameworks / "torch-2.11/bin/python"),
        *("--jax", frameworks / "jax/bin/python"),
        *("--cupy", cupy),
    ]


def test_a_moved_bundle_runs_alone_on_the_simulator(tmp_path):
    kit = make_bundle(tmp_path)
    files = {path for path in kit.rglob("*") if not path.is_dir()}
    assert not any(path.is_symlink() for path in files)
    assert sum(path.stat().st_size for path in files) < 50 << 20

    broken, nowhere = tmp_path / "broken", tmp_path / "nowhere"
    broken.mkdir()
    for name in INSTALLERS:
        write_script(broken / name, f'echo "$0 $*" >>"{tmp_path}/used"; exit 1')
    settings = dict.fromkeys(("VRAMPOOL_CACHE", "XDG_CACHE_HOME", "HOME"), nowhere)
    settings.update(PATH=f"{broken}:{os.environ['PATH']}", PIP_NO_INDEX=1)
    flags = ["--simulate", "24G", "--out", "out", "--deadline", str(DEADLINE_S)]
    done = subprocess.run(
        [kit / "hardware", *flags, *python_flags(tmp_path)],
        env=clean_environment(settings),
        cwd=tmp_path,
    )
    page = (tmp_path / "out/hardware.md").read_text()
    print(page)
    assert done.returncode == 0
    assert not (tmp_path / "used").exists()
    assert {path for path in kit.rglob("*") if not path.is_dir()} == files

    report = json.loads((tmp_path / "out/hardware.json").read_text())
    parts = {part["name"]: part for part in report["parts"]}
    assert (report["basis"], "measured on" in page) == ("simulated", False)
    wanted = {**dict.fromkeys(PARTS, "passed"), "probes": "noted", "bench": "noted"}
    if not find_nvcc():
        wanted.update(nvcc="skipped", probes="skipped")
    assert {name: part["status"] for name, part in parts.items()} == wanted

    # A job with a mistake of its own fails without the pool too, and is skipped.
    for name in PARTS.keys() - {"doctor", "nvcc", "probes", "bench"}:
        verdicts = {check["verdict"] for check in parts[name]["checks"]}
        assert verdicts == {"passed", "not judged"}, name
    assert "where does it stop" not in page
    assert len(parts["training"]["tables"][0]["rows"]) == 1 + len(MODES)
    stock, paged, _, takeover = (
        int(row[2].replace(",", ""))
        for row in parts["smallest-card"]["tables"][0]["rows"][1:]
    )
    assert max(paged, takeover) < stock
    assert "it trains on moved pages" in page
