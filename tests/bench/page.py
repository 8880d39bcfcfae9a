"""Puts a run's figures into docs/performance.md."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

from results import Results

PAGE = Path(__file__).resolve().parents[2] / "docs" / "performance.md"
END = "<!-- to here -->"


def update(section: str, results: Results) -> None:
    """Replaces one marked section, and leaves the others as they are."""
    start = f"<!-- scripts/bench writes {section} from here -->"
    before, _, rest = PAGE.read_text().partition(start)
    _, end, after = rest.partition(END)
    if not end:
        sys.exit(f"bench: {PAGE} has lost its markers for {section}")
    tables = [table for table in results.tables if not table.is_detail]
    # The page's own text says which traces ran, and what needs a real card.
    figures = replace(results, tables=tables, skipped={}, trace_origin="").markdown()
    PAGE.write_text(f"{before}{start}\n\n{figures}\n\n{END}{after}")
