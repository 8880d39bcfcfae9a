"""How a process ended, in words."""

from __future__ import annotations

import signal
from pathlib import Path

TAIL_CHARACTERS = 4000


def describe_status(status: int) -> str:
    if status < 0:
        return f"ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def with_output(text: str, output: Path) -> str:
    """Adds the end of the output, since whoever reads it may have no other clue."""
    tail = output.read_text("utf-8", errors="replace")[-TAIL_CHARACTERS:]
    return f"{text}\n{tail}".strip()
