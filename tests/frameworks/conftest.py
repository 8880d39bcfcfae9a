"""Runs the real frameworks on simulated cards. See scripts/test --frameworks."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / os.environ.get("BUILD_DIR", "build")
# Only to end a hang: no test depends on how long something takes.
PATIENCE_S = 600
OWN_VARIABLES = (
    *("POOL_", "GROWTH_MODE", "SIMGPU_", "LD_PRELOAD", "CUDA_VISIBLE_DEVICES"),
    *("PYTORCH_", "TF_", "XLA_", "JAX_"),
)


class Framework:
    """One framework's Python, and the log of the jobs that a test runs in it."""

    late_threads = BUILD / "tests/e2e/liblate_threads.so"

    def __init__(self, name, folder):
        environments = os.environ.get("FRAMEWORKS_DIR")
        if not environments:
            pytest.skip("the real frameworks need scripts/test --frameworks")
        self.python = Path(environments) / name / "bin/python"
        self.folder = folder
        self.log = folder / "log.jsonl"

    def launch(self, job, *arguments, card="24G", **settings):
        variables = {
            **{k: v for k, v in os.environ.items() if not k.startswith(OWN_VARIABLES)},
            "POOL_LOG": self.log,
            "POOL_STATE_DIR": self.folder / "state",
            **settings,
        }
        command = [BUILD / "vrampool", "run", "--simulate", card, "--", self.python]
        self.log.write_text("")
        return {
            "args": list(map(str, [*command, HERE / "jobs" / job, *arguments])),
            "env": {k: str(v) for k, v in variables.items() if v is not None},
            "cwd": self.folder,
            "text": True,
            "stdout": subprocess.PIPE,
        }

    def run(self, *job, status=0, **settings):
        """Its result has `said`: each line of the job's output, read as JSON."""
        done = subprocess.run(
            **self.launch(*job, **settings), stderr=subprocess.PIPE, timeout=PATIENCE_S
        )
        assert done.returncode == status, done.stderr
        done.said = [json.loads(line) for line in done.stdout.splitlines()]
        return done

    @contextlib.contextmanager
    def paused(self, *job, **settings):
        """Runs a job to its first line of output, and lets it finish afterwards."""
        launch = self.launch(*job, **settings)
        with subprocess.Popen(**launch, stdin=subprocess.PIPE) as process:
            try:
                process.said = [json.loads(process.stdout.readline())]
                yield process
                output, _ = process.communicate("go\n", timeout=PATIENCE_S)
                process.said += map(json.loads, output.splitlines())
            finally:
                process.kill()
        assert process.returncode == 0

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def records(self, kind):
        lines = self.log.read_text().split("\n")[:-1]
        return [record for record in map(json.loads, lines) if record["type"] == kind]

    def device(self, kind="summary"):
        (device,) = self.records(kind)[-1]["devices"]
        return device

    def inside(self):
        """The one framework of the last summary."""
        (framework,) = self.device()["frameworks"]
        return framework

    def messages(self):
        return "\n".join(record["text"] for record in self.records("message"))


@pytest.fixture
def torch(tmp_path):
    return Framework("torch", tmp_path)


@pytest.fixture
def tensorflow(tmp_path):
    return Framework("tensorflow", tmp_path)


@pytest.fixture(params=["auto_growth", "naive_best_fit", "fixed"])
def growth(request):
    return request.param


@pytest.fixture(params=["cooperate", "takeover", "ignore"])
def mode(request):
    return request.param


@pytest.fixture
def jax(tmp_path):
    return Framework("jax", tmp_path)
