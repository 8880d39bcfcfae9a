"""POOL_STACKS reads each interpreter's frames as the interpreter itself does.

PYTHONS names more interpreters to try, and REFUSED_PYTHONS some that must get
the warning. Both have spaces between their paths.
"""

import os
import subprocess
import sys

import pytest
from support.processes import started, wait_for

MIB = 1 << 20
JOB = "python_lines.py"
PYTHONS = [sys.executable, *os.environ.get("PYTHONS", "").split()]
REFUSED_PYTHONS = os.environ.get("REFUSED_PYTHONS", "").split()

each_python = pytest.mark.parametrize("python", PYTHONS, indirect=True)


@each_python
def test_each_line_is_the_one_that_python_gives(python):
    expected = python.run(JOB, "shapes", POOL_STACKS=1).said
    found = [s["devices"][0]["python_lines"]["now"] for s in python.records("sample")]
    assert len(found) == len(expected) > 150
    for (item,), (path, line, function) in zip(found, expected):
        assert item["line"] == f"{path.rpartition('/')[2]}:{line}"
        assert (item["path"], item["function"]) == (path, function)
    assert not python.messages()


@each_python
def test_libraries_are_named_inside_the_users_line_or_in_its_place(python):
    python.run(JOB, "libraries", POOL_STACKS=1)
    lines = python.device()["python_lines"]
    inside = {"line": "layer.py:2", "function": "layer", "live_bytes": 4 * MIB}
    assert [(i["path"], i["live_bytes"], i["inside"]) for i in lines["at_peak"]] == [
        ("/a/train.py", 4 * MIB, [inside]),
        ("/b/train.py", 3 * MIB, []),
        ("/venv/dist-packages/nets/layer.py", 2 * MIB, []),
    ]


@each_python
def test_python_may_end_under_its_daemon_threads(python):
    for _ in range(5):
        python.run(JOB, "daemons", POOL_STACKS=1)
        assert python.device()["python_lines"]["at_peak"][0]["function"] == "spin"


def test_files_with_one_name_are_told_apart(python):
    text = python.run(JOB, "libraries", POOL_STACKS=1, POOL_LOG=None).stderr
    assert "  lines at peak  /a/train.py:1: 4.0 MiB in 1 tensor; inside it " in text
    assert " /b/train.py:1: 3.0 MiB" in text
    assert " layer.py:2 in layer: 2.0 MiB" in text


def test_lines_beyond_the_limit_share_an_entry(python):
    with started(**python.launch(JOB, "many_lines", 9000, 1, POOL_STACKS=1)) as job:
        job.communicate("\n")
    lines = python.device()["python_lines"]
    other, first = lines["at_peak"][:2]
    assert lines["peak_bytes"] == 9000 * 512
    assert (other["line"], other["tensors"]) == ("(other lines)", 9000 - 4096)
    assert first["path"].startswith("...") and first["line"] == "\x1b.py:1"


def test_eight_devices_fit_the_state_file(python):
    cards = ",".join(["24G"] * 8)
    settings = {"card": cards, "POOL_STACKS": 1, "POOL_LOG": None}
    launch = python.launch(JOB, "many_lines", 20, 8, **settings)

    def has_last_device():
        (state,) = (python.folder / "state").glob("*.state")
        return state.read_bytes().count(b'"peak_bytes":10240') >= 8

    with started(**launch, stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        wait_for(has_last_device)
        _, text = job.communicate("\n")
    assert text.count("  lines at peak  ?.py:1: 512 B") == 8


def test_nothing_is_added_without_the_setting(python):
    python.run(JOB, "libraries")
    assert "python_lines" not in python.device()


if REFUSED_PYTHONS:

    @pytest.mark.parametrize("python", REFUSED_PYTHONS, indirect=True)
    def test_an_unknown_interpreter_gets_one_warning(python):
        python.run(JOB, "libraries", POOL_STACKS=1)
        assert python.messages().count("cannot read the frames of Python 3.") == 1
        (item,) = python.device()["python_lines"]["at_peak"]
        assert (item["line"], item["live_bytes"]) == ("(no Python line)", 9 * MIB)
