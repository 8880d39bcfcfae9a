"""A scratch copy of the tree, which can be edited, built and tested."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from mutate_mistakes import MESON_PREFIX, Mistake, MutateError
from tally import outcome

# These would point the tests at another build, or leave some of them out.
DROPPED_VARIABLES = ("BUILD_DIR", "SANITIZER_RUNTIME", "EMULATOR", "PYTEST_ADDOPTS")
MESON_OUTCOMES = {
    "OK": "passed",
    "FAIL": "failed",
    "ERROR": "failed",
    "TIMEOUT": "failed",
}
SHOWN_LINE_COUNT = 20


@dataclass(frozen=True)
class Result:
    test: str
    outcome: str  # passed, failed or skipped
    reason: str


def failure(what: str, output: str) -> MutateError:
    return MutateError(
        "\n".join([f"{what}:", *output.splitlines()[-SHOWN_LINE_COUNT:]])
    )


def read_pytest_report(path: Path) -> Iterator[Result]:
    for case in ElementTree.parse(path).iter("testcase"):
        file = case.get("classname", "").replace(".", "/") + ".py"
        message = "".join(child.get("message", "") for child in case)
        yield Result(
            f"{file}::{case.get('name')}", outcome(case), message.partition("\n")[0]
        )


def read_meson_log(path: Path) -> Iterator[Result]:
    for test in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        # The project and the suite come first, in a form that varies by version.
        name = re.split("[ :]", test["name"])[-1]
        output = test.get("stdout", "") + test.get("stderr", "")
        case = re.search(r"\[  FAILED  \] ([a-z]\w*)", output)
        yield Result(
            MESON_PREFIX + name,
            MESON_OUTCOMES.get(test["result"], "skipped"),
            case[1] if case else f"exit status {test['returncode']}",
        )


class Copy:
    def __init__(self, folder: Path) -> None:
        self.tree = folder / "tree"
        self.test_folder = folder / "tests"
        self.meson_log = self.tree / "build/meson-logs/testlog.json"
        self.pytest_report = self.tree / "build/meson-logs/pytest.junit.xml"
        self.environment = {
            k: v for k, v in os.environ.items() if k not in DROPPED_VARIABLES
        }

    def run(self, *command: str | Path) -> tuple[int, str]:
        """Leaves no process behind, though a mistake may hang a test's job."""
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            process = subprocess.Popen(
                command,
                cwd=self.tree,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                process.wait()
            finally:
                # Ninja and Meson pass this on to the groups that they start.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                process.wait()
            output.seek(0)
            return process.returncode, output.read()

    def build(self) -> None:
        """The default build has no assertions, so only a test can object."""
        # Debug information only makes each rebuild slower.
        status, output = self.run("scripts/build", "-Dtests=enabled", "-Ddebug=false")
        if status != 0:
            raise failure("the unchanged tree does not build", output)

    @contextlib.contextmanager
    def planted(self, mistake: Mistake) -> Iterator[None]:
        path = self.tree / mistake.file
        original = path.read_bytes()
        path.write_text(mistake.planted_text(self.tree), encoding="utf-8")
        try:
            status, output = self.run("ninja", "-C", "build")
            if status != 0:
                raise failure("it does not compile", output)
            yield
        finally:
            path.write_bytes(original)

    def run_tests(self, *command: str | Path) -> list[Result]:
        for report in (self.meson_log, self.pytest_report):
            report.unlink(missing_ok=True)
        status, output = self.run(*command)
        results: list[Result] = []
        if self.meson_log.exists():
            results += read_meson_log(self.meson_log)
        if self.pytest_report.exists():
            results += read_pytest_report(self.pytest_report)
        # Any other status is the runner's own trouble, and no test's verdict.
        if status != int(any(result.outcome == "failed" for result in results)):
            raise failure(f"{command[0]} ended with status {status}", output)
        return results

    def run_named_tests(self, tests: list[str]) -> list[Result]:
        results = []
        for test in tests:
            if test.startswith(MESON_PREFIX):
                name = test.removeprefix(MESON_PREFIX)
                results += self.run_tests(
                    "meson", "test", "-C", "build", "--no-rebuild", name
                )
        if ids := [test for test in tests if not test.startswith(MESON_PREFIX)]:
            results += self.run_tests(
                os.environ["PYTEST"],
                *("--quiet", "--tb=short", "--exitfirst"),
                # No marker deselects a test that was asked for by name.
                *("-m", ""),
                f"--basetemp={self.test_folder}",
                f"--junitxml={self.pytest_report}",
                *ids,
            )
        return results

    def run_whole_suite(self) -> list[Result]:
        return self.run_tests("scripts/test")


@contextlib.contextmanager
def scratch_copy(checkout: Path) -> Iterator[Copy]:
    """Copies what git does not ignore, committed or not."""
    names = subprocess.check_output(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"],
        cwd=checkout,
        text=True,
    )
    with tempfile.TemporaryDirectory(prefix="vrampool-mutate-") as folder:
        copy = Copy(Path(folder))
        for name in names.split("\0"):
            if (checkout / name).is_file():
                (copy.tree / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(checkout / name, copy.tree / name)
        yield copy
