"""Adds up test runners' JUnit reports, and exits with 1 if anything failed.

usage: tally.py STATUS REPORT [STATUS REPORT]...
Each report follows the exit status of the runner that wrote it.
"""

from __future__ import annotations

import sys
from collections import Counter
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def count(status: int, report: str) -> Counter[str]:
    try:
        counts = Counter(map(outcome, ElementTree.parse(report).iter("testcase")))
    except (OSError, ElementTree.ParseError) as error:
        print(f"cannot read {report}: {error}", file=sys.stderr)
        return Counter(failed=1)
    # A runner that crashes, or finds no test, may report no failure.
    if status != 0 and counts["failed"] == 0:
        counts["failed"] = 1
    return counts


if __name__ == "__main__":
    if len(sys.argv) < 3 or len(sys.argv) % 2 == 0:
        sys.exit(__doc__)
    total: Counter[str] = Counter()
    for status, report in zip(sys.argv[1::2], sys.argv[2::2]):
        total += count(int(status), report)
    print(", ".join(f"{total[k]} {k}" for k in ("passed", "failed", "skipped")))
    sys.exit(1 if total["failed"] else 0)
