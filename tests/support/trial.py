"""A Python script that a test runs, changes as the advice says, and runs again."""

import contextlib
import copy
import json
import os
import re
import signal
import subprocess
import tempfile
import textwrap
from pathlib import Path

from support.advice import Advice
from support.build import BUILD, CHECKOUT, SANITIZER
from support.log import LogReader
from support.processes import clean_environment, started, wait_for

PAUSE = "import os; print(os.getpid(), flush=True); input()\n"
PYTHON_PATH = f"{CHECKOUT}/tests/support/jobs:{CHECKOUT}/tests/frameworks/site"


class Trial(LogReader):
    """Trials in one folder share their state folder, and cards of equal size."""

    def __init__(self, folder, python, script, card="1G", flags=(), **settings):
        self.folder = folder
        self.python = python
        self.script = textwrap.dedent(script).strip() + "\n"
        self.card = card
        self.flags = flags
        self.settings = settings

    def but(self, **changes):
        """A copy, with other attributes or, in capitals, other settings."""
        other = copy.copy(self)
        other.settings = dict(self.settings)
        for name, value in changes.items():
            (other.settings if name.isupper() else vars(other))[name] = value
        return other

    def following(self, advice, **options):
        return self.but(settings=advice.applied_to(self.settings, **options))

    def edited(self, old, new):
        assert old in self.script
        return self.but(script=self.script.replace(old, new))

    def launch(self, ending=""):
        own = Path(tempfile.mkdtemp(dir=self.folder, prefix=""))
        cards = self.folder / f"cards-{self.card}"
        cards.mkdir(exist_ok=True)
        (own / "job.py").write_text(self.script + ending)
        self.log = Path(self.settings.get("POOL_LOG") or own / "log.jsonl")
        variables = {
            "LD_PRELOAD": SANITIZER,
            "ASAN_OPTIONS": "detect_leaks=0",
            "TMPDIR": own,
            "PYTHONPATH": PYTHON_PATH,
            "PYTHONDONTWRITEBYTECODE": 1,
            "POOL_LOG": self.log,
            "POOL_STATE_DIR": self.folder / "state",
            **self.settings,
        }
        run = [BUILD / "vrampool", "run", "--simulate", self.card, *self.flags]
        job = ["env", f"SIMGPU_STATE={cards}", self.python, "job.py"]
        return {
            "args": list(map(str, [*run, "--", *job])),
            "env": clean_environment(variables),
            "cwd": own,
            "text": True,
        }

    def run(self, status):
        done = subprocess.run(**self.launch(), capture_output=True)
        assert done.returncode == status, done.stderr
        return done

    def row(self, *paths):
        """The report's first row for the last run, or for those paths."""
        return self.rows(*paths)[0]

    def rows(self, *paths):
        command = [BUILD / "vrampool", "report", "--json", *(paths or [self.log])]
        own = {
            "POOL_STATE_DIR": self.folder / "state",
            "ASAN_OPTIONS": "detect_leaks=0",
        }
        variables = clean_environment(own)
        done = subprocess.run(command, env=variables, capture_output=True)
        return json.loads(done.stdout or '{"rows": []}')["rows"]

    def findings(self, *paths):
        return {f["cure"]: f for f in self.row(*paths)["findings"]}

    def completes(self):
        self.run(0)
        assert "out_of_memory" not in [f["kind"] for f in self.findings().values()]
        return self

    def fails(self, cure, cause=None):
        """The advice, which the log and the report must give alike."""
        self.run(1)
        record = self.records("oom")[-1]
        assert record["cure"] == cure, record["advice"]
        assert cause in (None, record["cause"]), record["advice"]
        finding = self.row()["findings"][0]
        assert (finding["kind"], finding["cure"]) == ("out_of_memory", cure)
        assert finding["advice"] == record["advice"]
        return Advice(record["advice"])

    def is_advised(self, cure, status=0):
        """The advice of a finding, for a job that does not run out of memory."""
        self.run(status)
        return self.advice(cure)

    def advice(self, cure):
        return Advice(self.findings()[cure]["advice"])

    def summary_advice(self):
        """The `try` lines of a run with the text log."""
        log = self.but(POOL_LOG=None).run(0).stderr
        return re.findall(r"^  try +(.*)", log, re.MULTILINE)

    @contextlib.contextmanager
    def as_neighbour(self, spare_bytes=0):
        """Gives the pid, once the job rests and its state file shows that much."""
        with started(**self.launch(PAUSE)) as process:
            pid = int(process.stdout.readline())

            def is_shown():
                rows = self.rows(self.folder / "state")
                return any(r["pid"] == pid and spare(r) >= spare_bytes for r in rows)

            try:
                wait_for(lambda: not spare_bytes or is_shown())
                yield pid
            finally:
                if process.poll() is None:
                    process.communicate("\n")


def spare(row):
    """What the row's last sample showed as held but unused."""
    details = row["details"]
    if not details or not details["holders"]:
        return 0
    tensors = [f["live_bytes"] for f in details["frameworks"]]
    return (
        0
        if None in tensors
        else row["held_bytes"] - sum(tensors or [row["live_bytes"]])
    )


def stop(pid):
    """Ends a neighbour of the test's own, and waits until it has gone."""
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{pid}").exists())
