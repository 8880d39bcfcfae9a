"""Fixtures that start the vrampool command in real processes."""

import json
import os
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
# Only to end a hang: no test depends on how long something takes.
PATIENCE_S = 600
OWN_VARIABLES = ("POOL_", "GROWTH_MODE", "SIMGPU_", "LD_PRELOAD")


class Command:
    """The command, in an environment without the developer's own settings."""

    def __init__(self, path, scratch):
        self.path = path
        self.scratch = scratch

    def environment(self, **extra):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(OWN_VARIABLES)}
        return {**kept, "TMPDIR": str(self.scratch), **extra}

    def __call__(self, *arguments, env=None, executable=None, **options):
        return subprocess.run(
            [executable or self.path, *arguments],
            env=self.environment(**(env or {})),
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            **options,
        )

    def replay(self, *arguments, status=0, **options):
        """Checks a replay's exit status, and returns its JSON."""
        done = self("replay", "--json", *arguments, **options)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)


@pytest.fixture(scope="session")
def build_folder():
    return CHECKOUT / os.environ.get("BUILD_DIR", "build")


@pytest.fixture
def vrampool(build_folder, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    yield Command(build_folder / "vrampool", scratch)
    assert list(scratch.iterdir()) == [], "the command left files behind"


@pytest.fixture
def write_trace(tmp_path):
    def write(*rows, header="op,id,bytes,stream", name="trace.csv"):
        path = tmp_path / name
        path.write_text("\n".join([header, *rows]) + "\n")
        return path

    return write
