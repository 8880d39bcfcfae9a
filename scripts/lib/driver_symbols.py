"""Prints a row for each of the driver's symbols, for C and assembly to include.

usage: driver_symbols.py ENTRY_POINTS.toml PASSIVE_CALLS.toml

A row is SYMBOL(symbol, HOOKED or FORWARDED, PASSIVE or WAKING).
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Python has no reader of TOML before 3.11.
TABLE = re.compile(r'^\[\w+\]\n(?:hook = "(\w+)"\n)?symbols = """([^"]*)"""', re.M)
SUFFIXES = re.compile(r"(_v\d+)?(_pt(sz|ds))?$")


def symbols_in(path: Path) -> Iterator[tuple[str, str]]:
    """Each symbol, with its kind of hook."""
    text = path.read_text()
    tables = TABLE.findall(text)
    if len(tables) != text.count("\n["):
        sys.exit(f"{path}: each table needs `symbols`, after its `hook` if it has one")
    for hook, symbols in tables:
        for symbol in symbols.split():
            yield symbol, hook


def rows(entry_points: Path, passive_calls: Path) -> Iterator[str]:
    passive = {name for name, _ in symbols_in(passive_calls)}
    for symbol, hook in sorted(symbols_in(entry_points)):
        way = "FORWARDED" if hook == "none" else "HOOKED"
        effect = "PASSIVE" if SUFFIXES.sub("", symbol) in passive else "WAKING"
        yield f"SYMBOL({symbol}, {way}, {effect})"


if __name__ == "__main__":
    print("\n".join(rows(Path(sys.argv[1]), Path(sys.argv[2]))))
