"""How a job talks to the part that started it. Libraries may print to stdout."""

from __future__ import annotations

import json
import os
import sys

IS_SIMULATED = "SIMGPU_CARDS" in os.environ


def say(**fields: object) -> None:
    with open(os.environ["KIT_ANSWERS"], "a") as file:
        file.write(json.dumps(fields) + "\n")


def pause() -> None:
    sys.stdin.readline()


def require(holds: bool, otherwise: str) -> None:
    """For what is as true on the simulator as on a card."""
    if not holds:
        sys.exit(otherwise)
