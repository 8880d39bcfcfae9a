"""The kit's runner, on parts that hang, crash or find little."""

import json
import os
import sys
import time
from pathlib import Path

import pytest
from hardware.kit import runner
from hardware.kit.job import Job
from hardware.kit.report import PartResult, Report
from support.build import CHECKOUT
from support.processes import wait_for

PRELUDE = f"""
import os, pathlib, signal, subprocess, sys
sys.path.append({str(CHECKOUT / "tests")!r})
from hardware.kit.findings import Findings
findings = Findings(pathlib.Path(sys.argv[1]), is_simulated=True)
"""
PASS = "findings.expect('a check', True)"
LEAVE_A_CHILD = "findings.data('child', subprocess.Popen(['sleep', '1000']).pid)"
HANG = "signal.pause()"
# Long enough for Python to start on a busy machine.
SHORT_S = 5
LONG_S = 200


@pytest.fixture
def run(tmp_path):
    def run(*scripts, limit_s=LONG_S, deadline_s=LONG_S):
        """Gives the JSON file, which has the page as `markdown`."""
        parts = [PartResult(f"part{i}", "A part.") for i in range(len(scripts))]
        tasks = [
            runner.Task([sys.executable, "-c", PRELUDE + script], limit_s)
            for script in scripts
        ]
        out = tmp_path / "out"
        out.mkdir()
        report = Report("simulated", {"name": "a card"}, parts)
        runner.run(report, tasks, time.monotonic() + deadline_s, tmp_path, out)
        assert sorted(os.listdir(out)) == ["hardware.json", "hardware.md"]
        found = json.loads((out / "hardware.json").read_text())
        return {**found, "markdown": (out / "hardware.md").read_text()}

    return run


def statuses(report):
    return [part["status"] for part in report["parts"]]


def has_ended(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_part_is_killed_whole_at_its_limit_and_keeps_its_findings(run):
    report = run(f"{PASS}; {LEAVE_A_CHILD}; {HANG}", PASS, limit_s=SHORT_S)
    assert (statuses(report), report["outcome"]) == (["failed", "passed"], "failed")
    hung = report["parts"][0]
    assert f"killed at its limit of {SHORT_S} s" in hung["reason"]
    assert [check["verdict"] for check in hung["checks"]] == ["passed"]
    wait_for(lambda: has_ended(hung["data"]["child"]))


def test_a_part_that_ends_leaves_no_process(run):
    (part,) = run(f"{PASS}; {LEAVE_A_CHILD}")["parts"]
    assert part["status"] == "passed"
    wait_for(lambda: has_ended(part["data"]["child"]))


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", "ended by signal 9"),
        ("1 / 0", "ZeroDivisionError"),
        ("os.write(2, b'\\xff last words'); os._exit(3)", "last words"),
        ("os.write(os.open(sys.argv[1], 1025), b'{\"ty'); os._exit(3)", "status 3"),
    ],
    ids=["signal", "exception", "binary output", "half a finding"],
)
def test_a_crash_fails_its_part_alone(run, ending, reason):
    report = run(f"{PASS}; {ending}", PASS)
    assert statuses(report) == ["failed", "passed"]
    assert len(report["parts"][0]["checks"]) == 1
    assert reason in report["parts"][0]["reason"]
    assert reason in report["markdown"]


def test_what_the_deadline_leaves_out_is_said(run):
    report = run(f"{PASS}; {HANG}", PASS, deadline_s=SHORT_S)
    assert statuses(report) == ["cut short", "not reached"]
    assert report["outcome"] == "incomplete"
    assert "## part1: not reached" in report["markdown"]


@pytest.mark.parametrize(
    ("verdicts", "status", "outcome"),
    [
        ([], "failed", "failed"),
        (["passed", "failed", "not reached"], "failed", "failed"),
        (["passed", "not reached"], "cut short", "incomplete"),
        (["skipped", "passed"], "passed", "no part failed"),
        (["skipped"], "skipped", "no part failed"),
    ],
)
def test_a_parts_status_follows_from_its_checks(run, verdicts, status, outcome):
    report = run(f"for verdict in {verdicts}: findings.check('a check', verdict)")
    assert (statuses(report), report["outcome"]) == ([status], outcome)


def test_a_computed_value_neither_passes_nor_fails_on_the_simulator(run):
    report = run("findings.computed('a', 'passed'); findings.computed('b', 'failed')")
    assert statuses(report) == ["not judged"]
    assert report["markdown"].count("meaningless on the simulator") == 2


def test_the_files_are_whole_while_a_part_runs(run, tmp_path):
    look = (
        f"findings.data('seen', open({str(tmp_path / 'out/hardware.json')!r}).read())"
    )
    report = run(PASS, f"{PASS}; {look}", PASS)
    seen = json.loads(report["parts"][1]["data"]["seen"])
    assert statuses(seen) == ["passed", "running", "not reached"]
    assert seen["outcome"] == "incomplete"


def test_a_table_is_replaced_and_says_where_its_figures_are_from(run):
    tables = "; ".join(f"findings.table('T', [['x'], ['{n}|']])" for n in (1, 2))
    report = run(f"{PASS}; {tables}")
    (table,) = report["parts"][0]["tables"]
    assert table == {"title": "T", "rows": [["x"], ["2|"]], "basis": "simulated"}
    assert "**T** (simulated)\n\n| x |\n|---|\n| 2\\| |" in report["markdown"]


def test_a_job_that_hangs_says_where(tmp_path):
    script = """
import os, signal
def stuck_here():
    open(os.environ["KIT_ANSWERS"], "a", 1).write('{"has_started": true}\\n')
    signal.pause()
stuck_here()
"""
    command = [sys.executable, "-X", "faulthandler", "-c", script]
    job = Job(command, os.environ, tmp_path, time.monotonic() + LONG_S)
    job.wait_for("has_started")
    job.wait_for("never", deadline_s=0)
    assert job.finish().status is None
    assert "ran out of time" in job.failure
    assert "stuck_here" in job.failure
