"""Writes a trace of each modelled workload, the same bytes for the same seed."""

from __future__ import annotations

import argparse
from pathlib import Path

from recorder import Recorder
from splitmix import SplitMix
from workloads import WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 tests/bench/generator", description=__doc__
    )
    parser.add_argument("folder", type=Path, help="gets one CSV file for each workload")
    parser.add_argument(
        "--seed", type=int, default=0, help="chooses the shapes; default 0"
    )
    arguments = parser.parse_args()
    if not 0 <= arguments.seed < 2**64:
        parser.error("--seed must be from 0 to 2^64 - 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    try:
        arguments.folder.mkdir(parents=True, exist_ok=True)
        for workload in WORKLOADS:
            recorder = Recorder()
            workload(recorder, SplitMix(arguments.seed))
            path = arguments.folder / f"{workload.__name__}.csv"
            path.write_bytes(recorder.csv())
    except OSError as error:
        raise SystemExit(f"generator: {error}") from error


if __name__ == "__main__":
    main()
