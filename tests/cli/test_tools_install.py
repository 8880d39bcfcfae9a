"""Each way of installing, checked away from the sources and the build."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.build import CHECKOUT

pytestmark = [pytest.mark.tools, pytest.mark.timeout(900)]

# An optimised build is tested everywhere else, and takes three times as long.
QUICKLY = "--config-settings=setup-args=-Doptimization=0"
JOB = """
import ctypes
block, size = ctypes.c_void_p(), ctypes.c_size_t(20 << 30)
cuda = ctypes.CDLL(None)
print(*[cuda.cudaMalloc(ctypes.byref(block), size) for _ in range(2)])
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def check_installation(vrampool, prefix, tmp_path):
    def installed(*arguments):
        command = prefix / "bin/vrampool"
        return run(command, *arguments, env=vrampool.environment(), cwd=tmp_path)

    log = tmp_path / "log.jsonl"
    job = [sys.executable, "-c", JOB]
    assert installed("run", "--simulate", "24G", "--log", log, "--", *job) == "0 2\n"
    report = json.loads(installed("report", log, "--json"))
    assert report["highest"]["peak_live_bytes"] == 20 << 30

    library = Path(installed("--library-path").strip())
    assert library.is_file() and prefix in library.parents
    simulator = {path.name for path in (library.parent / "vrampool").iterdir()}
    built = (vrampool.path.parent / "src/simgpu").glob("*.so.*")
    assert {path.name for path in built if path.suffix[1:].isdigit()} <= simulator
    assert (prefix / "include/vrampool.h").is_file()
    assert (prefix / "share/man/man1/vrampool.1").is_file()
    assert (prefix / "share/vrampool/alerts.yml").is_file()


@pytest.fixture
def repository(tool, tmp_path):
    """The working tree as a repository of its own."""
    git = tool("git")
    copy = tmp_path / "repository"
    unwanted = shutil.ignore_patterns("__pycache__", ".*_cache")
    for name in ["src", "include", "scripts", "docs"]:
        shutil.copytree(CHECKOUT / name, copy / name, ignore=unwanted)
    for name in ["meson.build", "meson_options.txt", "pyproject.toml"]:
        shutil.copy(CHECKOUT / name, copy)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for step in [["init"], ["add", "."], [*author, "commit", "-m", "Copy"]]:
        run(git, *step, cwd=copy)
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_a_working_command(repository, vrampool, tmp_path, source):
    prefix = tmp_path / "environment"
    run(sys.executable, "-m", "venv", prefix)
    pip = prefix / "bin/pip"
    # The build must fetch all that it needs for itself.
    bare = {**os.environ, "VRAMPOOL_CACHE": str(tmp_path / "no-cache")}
    if source == "wheel":
        run(pip, "wheel", QUICKLY, "--wheel-dir", tmp_path, repository, env=bare)
        run(pip, "install", *tmp_path.glob("vrampool-*.whl"))
    else:
        run(pip, "install", QUICKLY, f"git+{repository.as_uri()}", env=bare)
    shutil.rmtree(repository)
    check_installation(vrampool, prefix, tmp_path)
    notice = (prefix / "share/vrampool/yyjson-LICENSE.txt").read_text()
    assert "Copyright" in notice and notice.rstrip().endswith("*/")

    run(pip, "uninstall", "--yes", "vrampool")
    assert not [
        path
        for path in prefix.rglob("*.so*")
        if "vrampool" in str(path.relative_to(prefix))
    ]


def test_meson_installs_a_working_command_and_library(tool, vrampool, tmp_path):
    root = tmp_path / "root"
    build = vrampool.path.parent
    run(tool("meson"), "install", "-C", build, "--no-rebuild", "--destdir", root)
    (command,) = root.rglob("bin/vrampool")
    check_installation(vrampool, command.parents[1], tmp_path)

    (description,) = root.rglob("vrampool.pc")
    prefix = f"--define-variable=prefix={command.parents[1]}"
    flags = run("pkg-config", prefix, "--cflags", "--libs", description).split()
    source = "#include <vrampool.h>\nint main(void) { return !vrampool_get_stats; }\n"
    run("cc", "-xc", "-", "-o", tmp_path / "program", *flags, input=source)
