"""The verdicts of scripts/mutate, on a project of one C function."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest
from support.build import CHECKOUT
from support.processes import started, wait_for

pytest.importorskip("tomllib", reason="scripts/mutate needs Python 3.11")

PYTEST = f"{shlex.quote(sys.executable)} -m pytest"
SOURCE = """\
#include <stdlib.h>
int main(int count, char **words) { return atoi(words[count - 1]) > 10; }
"""
FILES = {
    ".gitignore": "/build\n",
    "src/limit.c": SOURCE,
    "meson.build": """\
project('limit', 'c')
test('small', executable('limit', 'src/limit.c'), args: '3')
""",
    "pytest.ini": "[pytest]\n",
    "tests/test_limit.py": """\
import os, pathlib, signal, subprocess, pytest

@pytest.mark.parametrize("size", ["11", "50"])
def test_refused(size):
    assert subprocess.call(["build/limit", size]) == 1

def test_runner_dies():
    if subprocess.call(["build/limit", "11"]) == 0:
        os._exit(1)

@pytest.mark.skip(reason="no card")
def test_skipped():
    pass

def test_hangs():
    pathlib.Path(os.environ["PID_FILE"]).symlink_to(str(os.getpid()))
    signal.pause()
""",
    "scripts/build": "#!/bin/sh\nmeson setup build && ninja -C build\n",
    "scripts/test": f"""#!/bin/sh
exec {PYTEST} -k refused --junitxml=build/meson-logs/pytest.junit.xml
""",
    "scripts/pytest": f'#!/bin/sh\nexec {PYTEST} "$@"\n',
}
TESTS = "tests/test_limit.py"


def mistake(**changes):
    """One that test_refused[11] catches. None leaves a key out."""
    entry = {
        "what": "The limit is too high.",
        "file": "src/limit.c",
        "old": "> 10",
        "new": "> 20",
        "tests": [f"{TESTS}::test_refused"],
        **changes,
    }
    return {key: value for key, value in entry.items() if value is not None}


class Project:
    command = (sys.executable, CHECKOUT / "scripts/lib/mutate.py")

    def __init__(self, folder):
        self.tree = folder / "project"
        self.scratch = folder / "scratch"
        self.pid_file = folder / "pid"
        self.scratch.mkdir()
        for name, text in FILES.items():
            self.write(name, text)
        subprocess.run(["git", "init", "--quiet", self.tree], check=True)
        variables = {
            **os.environ,
            "PYTEST": str(self.tree / "scripts/pytest"),
            "TMPDIR": str(self.scratch),
            "PID_FILE": str(self.pid_file),
        }
        self.options = {"cwd": self.tree, "env": variables}

    def write(self, name, text):
        path = self.tree / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def add(self, subject="limits", **entries):
        lines = []
        for name, entry in entries.items():
            lines += [
                f"[{name}]",
                *(f"{k} = {json.dumps(v)}" for k, v in entry.items()),
            ]
        self.write(f"tests/mutations/{subject}.toml", "\n".join(lines))

    def mutate(self, *arguments, status):
        done = subprocess.run(
            [*self.command, *arguments], capture_output=True, text=True, **self.options
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def verdicts(done):
    """The verdict on each mistake, by name."""
    rows = (line.split() for line in done.stdout.splitlines() if line[:1].isalpha())
    return {row[1]: row[0] for row in rows if row[0] in ("caught", "survived", "error")}


def test_caught_mistakes_pass_and_the_checkout_is_untouched(project):
    project.add(
        high=mistake(),
        low=mistake(old=["> ", "10"], new=[">= ", "1"], tests=["meson:small"]),
    )
    before = {path: path.stat().st_mtime_ns for path in project.tree.rglob("*")}
    done = project.mutate(status=0)
    assert verdicts(done) == {"high": "caught", "low": "caught"}
    assert f"{TESTS}::test_refused[11]" in done.stdout
    assert "meson:small" in done.stdout
    assert {path: path.stat().st_mtime_ns for path in project.tree.rglob("*")} == before
    assert not list(project.scratch.iterdir())


def test_a_survivor_is_named_and_inherits_no_earlier_mistake(project):
    project.add(
        high=mistake(),
        unseen=mistake(old="atoi(", new="1 + atoi("),
    )
    done = project.mutate(status=1)
    assert verdicts(done) == {"high": "caught", "unseen": "survived"}
    assert done.stdout.endswith("\nsurvived: unseen\n")


def test_a_broken_build_or_runner_is_no_catch(project):
    project.add(
        broken=mistake(new="> missing"),
        fatal=mistake(tests=[f"{TESTS}::test_runner_dies"]),
        high=mistake(),
    )
    done = project.mutate(status=1)
    assert verdicts(done) == {"broken": "error", "fatal": "error", "high": "caught"}
    assert "it does not compile" in done.stdout
    assert done.stdout.endswith("\nnot tried: broken, fatal\n")


@pytest.mark.parametrize(
    ("source", "test", "message"),
    [
        (
            SOURCE.replace("atoi(", "-atoi("),
            f"{TESTS}::test_refused",
            "test_refused[11] is reported as failed",
        ),
        (
            SOURCE.replace("atoi(", "9 + atoi("),
            "meson:small",
            "meson:small is reported as failed",
        ),
        (SOURCE, f"{TESTS}::test_skipped", "is reported as skipped: no card"),
        (SOURCE, f"{TESTS}::test_gone", "test_gone"),
        (SOURCE, "meson:gone", "gone"),
        (SOURCE + "}", "meson:small", "the unchanged tree does not build"),
    ],
    ids=["red", "red-in-meson", "skipped", "missing", "missing-in-meson", "unbuilt"],
)
def test_the_named_tests_must_pass_first(project, source, test, message):
    project.write("src/limit.c", source)
    project.add(high=mistake(tests=[test]))
    done = project.mutate(status=1)
    assert message in done.stderr
    assert verdicts(done) == {}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"old": "> 11"}, "no longer applies: src/limit.c has this text 0 times"),
        ({"old": "count"}, "has this text 2 times"),
        ({"file": "src/gone.c"}, "src/gone.c: No such file"),
        ({"file": "src/../../limit.c"}, "must be under src/"),
        ({"file": TESTS}, "must be under src/"),
        ({"new": "> 10"}, "must differ"),
        ({"new": ["a", "b"]}, "as many parts"),
        ({"what": None}, "it lacks 'what'"),
        ({"what": 1}, "'what' must be a string"),
        ({"tests": [1]}, "'tests' must be a string or a list"),
        ({"test": "x"}, "'test' is not a known key"),
        ({"tests": None}, "names no test"),
        ({"tests": "tests/frameworks/test_x.py"}, "must name one"),
    ],
)
def test_a_bad_entry_is_refused_before_any_build(project, changes, message):
    project.add(good=mistake(), bad=mistake(**changes))
    done = project.mutate(status=1)
    assert "bad" in done.stderr and message in done.stderr
    assert done.stdout == ""


def test_a_name_is_used_once(project):
    project.add("limits", high=mistake())
    project.add("others", high=mistake())
    assert "the name high more than once" in project.mutate(status=1).stderr


def test_names_and_subjects_choose_the_mistakes(project):
    project.add("limits", first=mistake(), second=mistake())
    project.add("others", third=mistake(), fourth=mistake())
    listed = project.mutate("--list", "limits", "fourth", status=0).stdout
    assert listed.splitlines()[::2] == [
        "first (limits)",
        "second (limits)",
        "fourth (others)",
    ]
    assert "no mistake or subject 'fifth'" in project.mutate("fifth", status=1).stderr


def test_a_framework_is_needed_only_on_request(project):
    project.add(plain=mistake(), heavy=mistake(framework="torch"))
    for arguments, needed in [
        ([], ""),
        (["--frameworks"], "torch"),
        (["heavy"], "torch"),
    ]:
        done = project.mutate("--print-frameworks", *arguments, status=0)
        assert done.stdout.strip() == needed


def test_a_mistake_that_is_left_out_must_still_apply(project):
    project.add(plain=mistake(), heavy=mistake(framework="torch", old="gone"))
    assert "heavy no longer applies" in project.mutate(status=1).stderr


def test_planting_nothing_is_no_pass(project):
    assert "nothing to plant" in project.mutate(status=1).stderr


def test_the_whole_suite_finds_each_test_that_catches_a_mistake(project):
    project.add(high=mistake(new="> 99", tests=None))
    done = project.mutate("--whole-suite", status=0)
    assert "test_refused[11]" in done.stdout and "test_refused[50]" in done.stdout


def test_an_interrupted_run_leaves_no_copy_and_no_process(project):
    project.add(high=mistake(tests=[f"{TESTS}::test_hangs"]))
    with started(project.command, **project.options) as run:
        wait_for(lambda: project.pid_file.is_symlink() or run.poll() is not None)
        run.terminate()
        assert run.wait() == 128 + signal.SIGTERM
    assert not os.path.exists(f"/proc/{os.readlink(project.pid_file)}")
    assert not list(project.scratch.iterdir())
