"""Runs programs under the preloaded library, on simulated cards."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = CHECKOUT / os.environ.get("BUILD_DIR", "build")
SANITIZER = os.environ.get("SANITIZER_RUNTIME")
# Only to end a hang: no test depends on how long something takes.
PATIENCE_S = 300
OWN_VARIABLES = ("POOL_", "GROWTH_MODE", "SIMGPU_", "LD_PRELOAD", "RANK", "SLURM_")


class Machine:
    """Simulated cards that every process of one test shares."""

    library = BUILD / "libvrampool.so"
    programs = BUILD / "tests/e2e"
    is_sanitized = bool(SANITIZER)

    def __init__(self, folder):
        self.folder = folder
        self.log = folder / "log.jsonl"
        self.state = folder / "state"
        self.cards = "24G"
        self.jobs = max(self.programs.glob("jobs1[0-9]"))
        (folder / "cards").mkdir()

    def environment(self, preload=None, **settings):
        preload = [self.library] if preload is None else preload
        variables = {
            **{k: v for k, v in os.environ.items() if not k.startswith(OWN_VARIABLES)},
            "LD_PRELOAD": ":".join(map(str, filter(None, [SANITIZER, *preload]))),
            "LD_LIBRARY_PATH": BUILD / "src/simgpu",
            "ASAN_OPTIONS": "detect_leaks=0",
            "TSAN_OPTIONS": "halt_on_error=1:die_after_fork=0:atexit_sleep_ms=0",
            "SIMGPU_CARDS": self.cards,
            "SIMGPU_STATE": self.folder / "cards",
            "POOL_LOG": self.log,
            "POOL_STATE_DIR": self.state,
            **settings,
        }
        return {k: str(v) for k, v in variables.items() if v is not None}

    def run(self, *command, status=0, options=None, **settings):
        done = subprocess.run(
            list(map(str, command)),
            env=self.environment(**settings),
            cwd=self.folder,
            text=True,
            timeout=PATIENCE_S,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **(options or {})},
        )
        assert done.returncode == status, done.stderr
        return done

    def job(self, *arguments, **settings):
        return self.run(self.jobs, *arguments, **settings)

    @contextlib.contextmanager
    def paused_job(self, *arguments, status=0, **settings):
        """Runs a job up to its rendezvous, and lets it finish afterwards."""
        with subprocess.Popen(
            list(map(str, [self.jobs, *arguments])),
            env=self.environment(**settings),
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                process.line = process.stdout.readline().strip()
                assert process.line, "the job ended early"
                yield process
                process.communicate("go\n", timeout=PATIENCE_S)
            finally:
                process.kill()
        assert process.returncode == status

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def records(self, kind=None):
        lines = self.log.read_text().split("\n")[:-1]
        return [r for r in map(json.loads, lines) if kind in (None, r["type"])]

    def device(self):
        """The one device of the last summary."""
        (device,) = self.records("summary")[-1]["devices"]
        return device

    def messages(self):
        return "\n".join(record["text"] for record in self.records("message"))


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture(params=["driver", "vmm"])
def backing(request):
    return request.param


@pytest.fixture(params=["sync", "deferred"])
def free_mode(request):
    return request.param
