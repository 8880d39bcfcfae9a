"""What a run found, and its forms as text and as Markdown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

NO_FIT = "no fit"


@dataclass
class Table:
    title: str
    rows: list[list[str]]  # The first is the header.
    is_detail: bool = False  # Printed, but left out of docs/performance.md.

    def _padded(self) -> list[list[str]]:
        widths = [max(map(len, column)) for column in zip(*self.rows)]
        return [
            [cell.ljust(width) for cell, width in zip(row, widths)] for row in self.rows
        ]

    def text(self) -> str:
        lines = ["  " + "  ".join(row).rstrip() for row in self._padded()]
        return "\n".join([self.title, *lines])

    def markdown(self) -> str:
        header, *body = ["| " + " | ".join(row) + " |" for row in self.rows]
        rule = "|---" * len(self.rows[0]) + "|"
        return "\n".join([f"**{self.title}**", "", header, rule, *body])


@dataclass
class Results:
    setting: list[str]  # Sentences on the machine and the versions.
    targets: list[list[str]] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # Reasons, by allocator.
    trace_origin: str = ""

    @staticmethod
    def joined(parts: Sequence[Results]) -> Results:
        whole = Results([])
        for part in parts:
            whole.setting += [s for s in part.setting if s not in whole.setting]
            whole.targets += part.targets
            whole.tables += part.tables
            whole.notes += part.notes
            whole.skipped.update(part.skipped)
            whole.trace_origin += part.trace_origin
        return whole

    def judge(self, what: str, found: str, target: str, is_met: bool | None) -> None:
        """None means that this run cannot tell."""
        verdict = {True: "met", False: "missed", None: "not judged"}[is_met]
        self.targets.append([what, found, target, verdict])

    def _summary(self) -> list[Table]:
        header = ["What", "vrampool", "Target", "Verdict"]
        return [Table("Targets", [header, *self.targets])] if self.targets else []

    def _heading(self) -> str:
        return "\n".join(filter(None, [*self.setting, self.trace_origin]))

    def _footnotes(self) -> list[str]:
        skips = [f"{label} is skipped: {why}." for label, why in self.skipped.items()]
        return self.notes + skips

    def text(self) -> str:
        # On a terminal, what comes last is what is seen.
        tables = [table.text() for table in self.tables + self._summary()]
        notes = "\n".join(self._footnotes())
        return "\n\n".join(filter(None, [self._heading(), *tables, notes]))

    def markdown(self) -> str:
        tables = [table.markdown() for table in self._summary() + self.tables]
        notes = "\n".join(f"- {note}" for note in self._footnotes())
        return "\n\n".join(filter(None, [self._heading(), *tables, notes]))
