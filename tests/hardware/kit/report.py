"""The results of a run, and their two files."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .findings import FAILED, NOT_REACHED, VERDICTS

RUNNING = "running"
CUT_SHORT = "cut short"


@dataclass
class PartResult:
    name: str
    subject: str
    status: str = NOT_REACHED  # One of the two above, or a verdict.
    reason: str = ""
    seconds: float = 0
    checks: list[dict[str, str]] = field(default_factory=list)
    tables: list[dict[str, Any]] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)

    def counts(self) -> str:
        found = Counter(check["verdict"] for check in self.checks)
        return ", ".join(f"{found[name]} {name}" for name in VERDICTS if found[name])


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = (
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
        for row in rows
    )
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def first_line(text: str) -> str:
    return text.partition("\n")[0]


def indented(text: str) -> str:
    return "\n".join("    " + line for line in text.splitlines())


def replace_file(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8")
    os.replace(draft, path)


@dataclass
class Report:
    basis: str  # Of every figure: "simulated", or "measured on" a card.
    machine: dict[str, Any]
    parts: list[PartResult]

    def outcome(self) -> str:
        statuses = {part.status for part in self.parts}
        if FAILED in statuses:
            return "failed"
        is_incomplete = statuses & {RUNNING, CUT_SHORT, NOT_REACHED}
        return "incomplete" if is_incomplete else "no part failed"

    def write(self, folder: Path) -> None:
        whole = {"schema": 1, "type": "hardware", "outcome": self.outcome()}
        text = json.dumps({**whole, **asdict(self)}, indent=1)
        replace_file(folder / "hardware.json", text + "\n")
        replace_file(folder / "hardware.md", self.markdown() + "\n")

    def markdown(self) -> str:
        summary = [["Part", "Status", "Seconds", "Checks"]] + [
            [part.name, part.status, f"{part.seconds:.0f}", part.counts()]
            for part in self.parts
        ]
        machine = [[name, str(value)] for name, value in self.machine.items()]
        blocks = [
            f"# vrampool hardware report: {self.outcome()}",
            f"Every figure is **{self.basis}**.",
            markdown_table(summary),
            markdown_table([["Machine", ""], *machine]),
        ]
        for part in self.parts:
            blocks += self._section(part)
        return "\n\n".join(blocks)

    def _section(self, part: PartResult) -> list[str]:
        blocks = [f"## {part.name}: {part.status}", part.subject]
        if part.reason:
            blocks.append(indented(part.reason))
        for table in part.tables:
            blocks.append(f"**{table['title']}** ({self.basis})")
            blocks.append(markdown_table(table["rows"]))
        if part.checks:
            rows = [["Check", "Verdict", f"Detail ({self.basis})"]] + [
                [check["name"], check["verdict"], first_line(check["detail"])]
                for check in part.checks
            ]
            blocks.append(markdown_table(rows))
        for check in part.checks:
            if "\n" in check["detail"]:
                blocks += [f"{check['name']}:", indented(check["detail"])]
        return blocks
