"""The advice for jobs that fit is followed, and every entry has such a test."""

import ast
import re
import signal

import pytest
from support.build import CHECKOUT

MIB = 1 << 20

STEPS = """
kept = []
for step in range(48):
    kept.append(take(4))
    give(take(100))
    write_sample()
"""


def test_what_leaks_is_freed(trial):
    job = trial(STEPS)
    job.is_advised("fix_leak")
    cured = job.edited("kept.append(", "give(").completes()
    assert cured.row()["leaks"] is False
    assert cured.row()["peak_live_bytes"] == 100 * MIB < job.row()["peak_live_bytes"]


def test_samples_let_the_report_tell_a_leak(trial):
    # The job ends once it is sampled enough, however slow the machine is.
    script = """
    import os
    log = open(os.environ["POOL_LOG"])
    samples = 0
    for step in range(24):
        take(4)
        log.read()
        while os.environ.get("POOL_LOG_INTERVAL_MS") and '"sample"' not in log.read():
            time.sleep(0.001)
    """
    job = trial(script.replace("import os", "import os; take(1)"))
    advice = job.is_advised("log_samples")
    assert job.row()["leaks"] is None
    assert job.following(advice).completes().row()["leaks"] is not None


def test_frees_that_wait_are_deferred(trial):
    job = trial("block = take(100); queue_work(1.1); give(block)")
    advice = job.is_advised("defer_frees")
    assert job.device()["free_wait_seconds"] >= 1
    assert job.following(advice).completes().device()["free_wait_seconds"] == 0


@pytest.mark.parametrize("limit", [None, "900M"])
def test_a_job_that_retries_is_given_room(trial, limit):
    script = "take(300); any(map(try_to_take, [1000, 500]))"
    job = trial(script, POOL_LIMIT=limit)
    room = job.is_advised("more_room").size_bytes()
    assert job.but(card=room, POOL_LIMIT=room).completes().device()["refusals"] == 0


def test_a_job_that_spills_is_warned_and_given_room(trial):
    job = trial("take(900); take(300)", POOL_SPILL="1G", SIMGPU_CONTEXT_BYTES="100M")
    advice = job.is_advised("more_room")
    assert job.summary_advice() == [advice.text]
    said = job.but(POOL_LOG=None).run(0).stderr
    assert re.search(r"warning +up to 2\d\d.0 MiB spilled .* ran slower\n", said)
    cured = job.but(card=advice.size_bytes()).completes()
    assert cured.device()["peak_spilled_bytes"] == 0


@pytest.mark.parametrize("mode", [None, "fixed"])
def test_a_lower_cap_leaves_room_for_a_neighbour(trial, mode):
    script = "use_device(1); take(2000); use_device(0); take(500)"
    job = trial(script, card="8G,8G", GROWTH_MODE=mode, SIMGPU_CONTEXT_BYTES="500M")
    capped = job.following(job.is_advised("lower_cap")).completes()
    assert all("POOL_LIMIT=3328M" in str(row["findings"]) for row in job.rows())
    with capped.as_neighbour():
        trial("take(4000)", card="8G,8G").completes()


KILLED = "import os; take(100); write_sample(); take(500); os.kill(os.getpid(), 9)"


def test_a_state_file_beside_the_log_keeps_a_killed_jobs_peak(trial, tmp_path):
    # As on a cluster, the report is made where the state folder is not.
    job = trial(KILLED, POOL_STATE_DIR=tmp_path / "another host")
    advice = job.is_advised("keep_state", status=-signal.SIGKILL)
    assert job.row()["peak_live_bytes"] == 100 * MIB
    name = re.match(r"set (\w+) to the log's folder", advice.text)[1]
    logs = tmp_path / "logs"
    cured = job.but(POOL_LOG=logs / "log.jsonl", **{name: logs})
    cured.run(-signal.SIGKILL)
    assert cured.row(logs)["peak_live_bytes"] == 600 * MIB


def test_sigterm_leaves_a_summary(trial):
    job = trial(KILLED + "; time.sleep(300)")
    advice = job.is_advised("end_by_sigterm", status=-signal.SIGKILL)
    number = getattr(signal, re.search(r"send (SIG\w+)", advice.text)[1])
    cured = job.edited(", 9)", f", {number:d})")
    cured.run(-number)
    assert cured.device()["peak_live_bytes"] == 600 * MIB
    assert "end_by_sigterm" not in cured.findings()


def entries():
    table = (CHECKOUT / "src/base/advice_table.c").read_text()
    names = re.findall(r'\[ADVICE_\w+\] =\s*\{"(\w+)"', table)
    header = (CHECKOUT / "src/base/advice_table.h").read_text()
    assert len(names) == len(re.findall(r"^\tADVICE_\w+,", header, re.MULTILINE)) - 1
    return set(names) - {"none"}


def cures_tried_by(test):
    """The entries that a test is given before it runs a job again."""
    calls = [
        (node.func.attr, node.args)
        for node in ast.walk(test)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
    ]
    if not {"completes", "run"} & {name for name, _ in calls}:
        return []
    return [args[0].value for name, args in calls if name in ("fails", "is_advised")]


def test_every_entry_is_followed_by_some_test():
    tried = {
        cure
        for path in CHECKOUT.glob("tests/*/test_cures_*.py")
        for test in ast.parse(path.read_text()).body
        if isinstance(test, ast.FunctionDef) and test.name.startswith("test_")
        for cure in cures_tried_by(test)
    }
    assert tried == entries()


def test_every_entry_is_in_the_manual():
    page = (CHECKOUT / "docs/advice.md").read_text()
    assert set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) == entries()
