"""The last line and the exit status of scripts/test."""

import subprocess
import sys

import pytest
from support.build import CHECKOUT

PASSED = "<testcase><system-out><![CDATA[<failure/>]]></system-out></testcase>"
FAILED = "<testcase><failure/><error/></testcase>"
SKIPPED = "<testcase><skipped/></testcase>"


@pytest.mark.parametrize(
    ("status", "cases", "line"),
    [
        (0, PASSED + SKIPPED, "2 passed, 0 failed, 1 skipped"),
        (1, FAILED + FAILED, "1 passed, 2 failed, 0 skipped"),
        (139, PASSED, "2 passed, 1 failed, 0 skipped"),
        (0, "<testcase", "1 passed, 1 failed, 0 skipped"),
    ],
    ids=["passed", "failed", "crashed", "cut-off"],
)
def test_two_reports_are_added_up(tmp_path, status, cases, line):
    (tmp_path / "first").write_text(f"<testsuite>{PASSED}</testsuite>")
    (tmp_path / "second").write_text(f"<testsuite>{cases}</testsuite>")
    script = CHECKOUT / "scripts/lib/tally.py"
    done = subprocess.run(
        [sys.executable, script, "0", "first", str(status), "second"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.returncode) == (line + "\n", int("0 failed" not in line))
