"""Where a build finds its outside sources."""

import subprocess
import sys

from support.build import CHECKOUT

SCRIPT = CHECKOUT / "scripts/lib/locate.py"


def locate(name, **variables):
    return subprocess.run(
        [sys.executable, SCRIPT, name], env=variables, capture_output=True, text=True
    )


def test_a_changed_yyjson_is_refused(tmp_path):
    source = tmp_path / "yyjson/yyjson.c"
    source.parent.mkdir()
    source.write_text("int changed;\n")
    done = locate("yyjson", VRAMPOOL_CACHE=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{source} does not have the recorded SHA-256 hash" in done.stderr


def test_cuda_home_comes_first_but_only_for_its_own_version(tmp_path):
    (tmp_path / "include/crt").mkdir(parents=True)
    (tmp_path / "include/crt/host_config.h").touch()
    (tmp_path / "include/nvml.h").touch()
    (tmp_path / "include/cuda.h").write_text("\n#define CUDA_VERSION 12040\n")
    assert locate("cuda12", CUDA_HOME=tmp_path).stdout == f"{tmp_path}\n"
    assert locate("nvml", CUDA_HOME=tmp_path).stdout == f"{tmp_path}/include\n"
    other = locate("cuda13", CUDA_HOME=tmp_path)
    assert other.returncode == 0 and str(tmp_path) not in other.stdout
