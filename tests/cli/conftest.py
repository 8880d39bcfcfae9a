"""Fixtures that start the vrampool command in real processes."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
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
        self.state = scratch.parent / "state"

    def environment(self, **extra):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(OWN_VARIABLES)}
        own = {"TMPDIR": str(self.scratch), "POOL_STATE_DIR": str(self.state)}
        return {**kept, **own, **extra}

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

    def report(self, *arguments, status=0, **options):
        """The same for a report, with its messages under "stderr"."""
        done = self("report", "--json", *arguments, **options)
        assert done.returncode == status, done.stderr
        return {**json.loads(done.stdout), "stderr": done.stderr}

    def worker(self, *steps, flags=()):
        """The arguments that run worker.py on a simulated card."""
        script = Path(__file__).with_name("worker.py")
        job = [sys.executable, script, self.path.parent, *steps]
        return ["run", "--simulate", "8G", *flags, "--", *job]

    @contextlib.contextmanager
    def paused_worker(self, *steps, flags=(), env=None):
        """Gives the pid of a worker that has done its steps and still runs."""
        with subprocess.Popen(
            [self.path, *self.worker(*steps, "await_state", "pause", flags=flags)],
            env=self.environment(POOL_LOG_LEVEL="off", **(env or {})),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process:
            yield int(process.stdout.readline())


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


@pytest.fixture
def tool():
    """Finds a large program that only scripts/test-tools installs."""

    def find(name):
        if not os.environ.get("TEST_TOOLS"):
            pytest.skip(f"the checks with {name} need scripts/test-tools")
        path = shutil.which(name)
        assert path, f"{name} is not installed"
        return path

    return find
