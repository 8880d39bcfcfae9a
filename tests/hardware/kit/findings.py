"""What a part finds. Each finding is written at once, so a kill loses none."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

FAILED = "failed"
NOT_REACHED = "not reached"
PASSED = "passed"
NOTED = "noted"
NOT_JUDGED = "not judged"
SKIPPED = "skipped"
# A part has the first of these that any of its checks has.
VERDICTS = (FAILED, NOT_REACHED, PASSED, NOTED, NOT_JUDGED, SKIPPED)

MEANINGLESS = "computed values are meaningless on the simulator"


class Unavailable(Exception):
    """The machine lacks something, so the rest of the part is skipped."""


def read_lines(path: Path) -> list[dict[str, Any]]:
    """Reads JSON lines, but not a last one that is unfinished."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


class Findings:
    """Any thread may add one."""

    def __init__(self, path: Path, is_simulated: bool) -> None:
        self.path = path
        self.is_simulated = is_simulated

    def _add(self, **fields: object) -> None:
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps(fields).encode() + b"\n")

    def check(self, name: str, verdict: str, detail: str = "") -> None:
        self._add(type="check", name=name, verdict=verdict, detail=detail)

    def expect(self, name: str, holds: bool, detail: str = "") -> None:
        self.check(name, PASSED if holds else FAILED, detail)

    def computed(self, name: str, verdict: str, detail: str = "") -> None:
        """A check whose verdict rests on what kernels computed."""
        if self.is_simulated:
            verdict, detail = NOT_JUDGED, MEANINGLESS
        self.check(name, verdict, detail)

    def table(self, title: str, rows: Sequence[Sequence[str]]) -> None:
        """The first row is the header. It replaces an earlier table of that title."""
        self._add(type="table", title=title, rows=rows)

    def data(self, name: str, value: object) -> None:
        """Only the JSON file has these. It replaces an earlier value of that name."""
        self._add(type="data", name=name, value=value)
