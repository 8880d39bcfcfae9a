"""Runs the real frameworks on simulated cards. See scripts/test --frameworks."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support.build import BUILD
from support.log import LogReader
from support.processes import clean_environment, started, wait_for
from support.trial import Trial

HERE = Path(__file__).resolve().parent
PAGED_MODES = ["elastic", "naive_best_fit", "fixed"]


def pytest_itemcollected(item):
    """Pytest calls this only for the tests of this folder."""
    item.add_marker(pytest.mark.frameworks)
    item.add_marker(pytest.mark.timeout(900))


class Framework(LogReader):
    """One framework's Python, and the log of the jobs that a test runs in it."""

    jobs = HERE / "jobs"
    late_threads = BUILD / "tests/e2e/liblate_threads.so"
    wait_for = staticmethod(wait_for)

    def __init__(self, name, folder):
        super().__init__(folder / "log.jsonl")
        self.python = Path(os.environ["FRAMEWORKS_DIR"]) / name / "bin/python"
        self.name = name
        self.folder = folder

    def launch(self, job, *arguments, card="24G", pool=True, shared=None, **settings):
        """Jobs with one `shared` folder have one card."""
        variables = {
            "POOL_LOG": self.log,
            "POOL_STATE_DIR": self.folder / "state",
            "PYTHONPATH": HERE / "site",
            **settings,
        }
        options = ["--simulate", card, *([] if pool else ["--no-pool"])]
        command = [BUILD / "vrampool", "run", *options, "--"]
        command += ["env", f"SIMGPU_STATE={shared}"] if shared else []
        command += [self.python]
        self.log.write_text("")
        return {
            "args": list(map(str, [*command, self.jobs / job, *arguments])),
            "env": clean_environment(variables),
            "cwd": self.folder,
            "text": True,
            "stdout": subprocess.PIPE,
        }

    def run(self, *job, status=0, **settings):
        """Its result has `said`: each line of the job's output, read as JSON."""
        done = subprocess.run(**self.launch(*job, **settings), stderr=subprocess.PIPE)
        assert done.returncode == status, done.stderr
        done.said = [json.loads(line) for line in done.stdout.splitlines()]
        return done

    @contextlib.contextmanager
    def paused(self, *job, **settings):
        """Runs a job to its first line of output, and lets it finish afterwards."""
        with started(**self.launch(*job, **settings)) as process:
            process.said = [json.loads(process.stdout.readline())]
            yield process
            output, _ = process.communicate("go\n")
            process.said += map(json.loads, output.splitlines())
        assert process.returncode == 0

    def ask(self, *arguments):
        """Runs the command in a job's environment, and returns its JSON."""
        variables = clean_environment({"POOL_STATE_DIR": self.folder / "state"})
        command = [BUILD / "vrampool", *map(str, arguments), "--json"]
        return json.loads(subprocess.check_output(command, env=variables))

    def inside(self):
        """The one framework of the last summary."""
        (framework,) = self.device()["frameworks"]
        return framework


@pytest.fixture(params=os.environ.get("TORCHES", "torch torch-2.11").split())
def torch(request, tmp_path):
    return Framework(request.param, tmp_path)


@pytest.fixture
def python(request, tmp_path):
    """An interpreter with no framework: ours, or the one at the parameter's path."""
    plain = Framework("", tmp_path)
    plain.python = Path(getattr(request, "param", sys.executable))
    return plain


@pytest.fixture
def tensorflow(tmp_path):
    return Framework("tensorflow", tmp_path)


@pytest.fixture(
    params=[
        (None, "auto"),
        *((growth, "auto") for growth in ["auto_growth", *PAGED_MODES]),
        *((growth, "takeover") for growth in ["auto_growth", "elastic", "fixed"]),
        ("naive_best_fit", "cooperate"),
        ("auto_growth", "ignore"),
        ("fixed", "ignore"),
    ],
    ids=lambda pair: f"{pair[0] or 'unset'}-{pair[1]}",
)
def modes(request):
    """A growth mode and a framework mode."""
    return request.param


@pytest.fixture(params=PAGED_MODES)
def paged_mode(request):
    return request.param


@pytest.fixture
def jax(tmp_path):
    return Framework("jax", tmp_path)


@pytest.fixture
def cupy(tmp_path):
    return Framework("cupy", tmp_path)


@pytest.fixture
def jupyter(tmp_path):
    return Framework("jupyter", tmp_path)


@pytest.fixture
def trial(tmp_path):
    """Takes a framework and how its scripts start, and gives a maker of trials."""

    def maker(name, start):
        def make(script, **options):
            script = textwrap.dedent(start) + textwrap.dedent(script)
            return Trial(tmp_path, Framework(name, tmp_path).python, script, **options)

        return make

    return maker
