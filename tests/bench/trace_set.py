"""Which traces a run plays: the caller's, a folder's, or generated ones."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
GENERATOR = Path(__file__).with_name("generator")
DEFAULT_FOLDER = Path("../shared/traces")  # From the checkout.
# The recorded traces of docs/performance.md, which have targets of their own.
REFERENCE_NAMES = frozenset(
    (
        *("lm_fixed", "lm_varlen", "train_eval", "llm_kvcat"),
        *("octree-nca-2d-inference", "cs336-medium-1024-train"),
        *("decomfl-opt-zeroth-order", "somas-pangu-2.6B"),
    )
)


class TraceError(Exception):
    """The traces that were asked for are not there."""


@dataclass(frozen=True)
class TraceSet:
    paths: list[Path]
    origin: str  # Completes "The traces are ...".
    is_generated: bool = False


def generate(folder: Path, seed: int) -> TraceSet:
    command = [sys.executable, str(GENERATOR), "--seed", str(seed), str(folder)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise TraceError(done.stderr.strip().splitlines()[-1])
    paths = sorted(folder.glob("*.csv"))
    return TraceSet(paths, f"generated, with seed {seed}", is_generated=True)


def find_recorded() -> TraceSet | None:
    """Those in TRACE_DIR, which must have some, or else in the default folder."""
    named = os.environ.get("TRACE_DIR")
    folder = Path(named).resolve() if named else CHECKOUT / DEFAULT_FOLDER
    paths = sorted(folder.glob("*.csv"))
    if named and not paths:
        raise TraceError(f"TRACE_DIR is {named}, which has no CSV file")
    return TraceSet(paths, f"from {named or DEFAULT_FOLDER}") if paths else None


def narrow(stock: TraceSet, names: Sequence[str]) -> TraceSet:
    """Each name is a file, or part of the name of one of the stock."""
    paths: list[Path] = []
    origins: dict[str, None] = {}
    for name in names:
        matches = [path for path in stock.paths if name in path.name]
        if Path(name).is_file():
            paths.append(Path(name))
            origins["named by --trace"] = None
        elif matches:
            paths += matches
            origins[stock.origin] = None
        else:
            known = ", ".join(path.stem for path in stock.paths)
            raise TraceError(f"--trace {name} is no file, and not part of {known}")
    return TraceSet(paths, ", and ".join(origins))


def choose(names: Sequence[str], seed: int | None, scratch: Path) -> TraceSet:
    """With a seed, or with no recorded traces, it generates some in scratch."""
    recorded = find_recorded() if seed is None else None
    stock = recorded or generate(scratch, seed or 0)
    return narrow(stock, names) if names else stock
