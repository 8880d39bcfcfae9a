"""Fixtures that start the vrampool command in real processes."""

import contextlib
import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support.build import BUILD, SANITIZER
from support.processes import clean_environment, started
from support.trial import Trial


class Command:
    """The command, in an environment without the developer's own settings."""

    def __init__(self, path, scratch):
        self.path = path
        self.scratch = scratch
        self.state = scratch.parent / "state"

    def environment(self, **extra):
        own = {"TMPDIR": self.scratch, "POOL_STATE_DIR": self.state}
        if SANITIZER:
            # A job may be a program without the sanitizer, such as Python.
            own |= {"LD_PRELOAD": SANITIZER, "ASAN_OPTIONS": "detect_leaks=0"}
        return clean_environment({**own, **extra})

    def __call__(self, *arguments, env=None, executable=None, **options):
        return subprocess.run(
            [executable or self.path, *arguments],
            env=self.environment(**(env or {})),
            capture_output=True,
            text=True,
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
        with started(
            [self.path, *self.worker(*steps, "await_state", "pause", flags=flags)],
            env=self.environment(POOL_LOG_LEVEL="off", **(env or {})),
        ) as process:
            yield int(process.stdout.readline())
            process.communicate()


@pytest.fixture(scope="session")
def build_folder():
    return BUILD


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
    """Finds a large program for a test that is marked `tools`."""

    def find(name):
        path = shutil.which(name)
        assert path, f"{name} is not installed"
        return path

    return find


@pytest.fixture
def trial(tmp_path):
    """Makes trials whose scripts have the calls of tests/support/jobs/gpu.py."""

    def make(script, **options):
        script = "from gpu import *\n" + textwrap.dedent(script)
        return Trial(tmp_path, sys.executable, script, **options)

    return make
