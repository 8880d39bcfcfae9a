"""Runs vrampool beside its peers, and judges it against its targets."""

from __future__ import annotations

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import bursts
import gate
import page
import scale
import sleep_speed
import trace_set
import traces
import upkeep
from host_time import HostRows
from launcher import FAMILIES, ROOMY_CARD, Card, Launcher, ProgramError
from results import Results
from trace_set import CHECKOUT, TraceError, TraceSet

ROWS = (
    "pairs",
    "threads",
    "live",
    "traces",
    "floor",
    "idle",
    "bursts",
    "scale",
    "gate",
    "sleep",
)
SPEED_ROWS = ("pairs", "threads", "live", "floor", "idle")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="TRACE_DIR names a folder of recorded traces; the default is "
        f"{trace_set.DEFAULT_FOLDER}. Where that is missing, traces are generated.",
    )
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; default all"
    )
    parser.add_argument(
        "--only",
        type=lambda text: text.split(","),
        default=FAMILIES,
        metavar="NAME,...",
        help=f"the allocators to run, of {', '.join(FAMILIES)}",
    )
    parser.add_argument(
        "--trace",
        action="append",
        default=[],
        help="a CSV file, or part of a stock trace's name; may be repeated",
    )
    parser.add_argument(
        "--generated",
        action="store_true",
        help="play generated traces even where there are recorded ones",
    )
    parser.add_argument(
        "--seed", type=int, help="of the generated traces, which it implies; default 0"
    )
    parser.add_argument(
        "--repeats", type=int, default=3, help="runs for each timed figure; default 3"
    )
    parser.add_argument(
        "--simulate", action="store_true", help="do not use a real card"
    )
    parser.add_argument("--markdown", action="store_true", help="print Markdown")
    parser.add_argument(
        "--update-docs",
        action="store_true",
        help="also put the figures into docs/performance.md",
    )
    # scripts/bench passes these, after it has asked what to install.
    parser.add_argument("--list-needs", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--peer", action="append", default=[], help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()

    for given, known in (arguments.rows, ROWS), (arguments.only, FAMILIES):
        for word in given:
            if word not in known:
                parser.error(f"'{word}' is not one of {', '.join(known)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    arguments.rows = arguments.rows or ROWS
    if arguments.generated and arguments.seed is None:
        arguments.seed = 0
    if arguments.update_docs:
        if set(arguments.only) != set(FAMILIES) or arguments.trace or arguments.seed:
            parser.error("--update-docs cannot go with --only, --trace or --seed")
        if 0 < len(set(arguments.rows) & set(SPEED_ROWS)) < len(SPEED_ROWS):
            parser.error(f"--update-docs needs all of {', '.join(SPEED_ROWS)}, or none")
    return arguments


def describe_machine(card_name: str | None) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    processor = f"{model[1]}, {platform.machine()}" if model else platform.machine()
    card = (
        f"the card is a real {card_name}; traces and modelled times are simulated"
        if card_name
        else "the card is simulated, so no figure is a real driver's"
    )
    return (
        f"Host times are measured on {len(os.sched_getaffinity(0))} CPUs "
        f"({processor}), load {os.getloadavg()[0]:.1f} at the start;\n{card}."
    )


def describe_versions(peers: list[str]) -> str:
    try:
        commit = subprocess.run(
            ["git", "-C", CHECKOUT, "describe", "--always", "--dirty"],
            capture_output=True,
            text=True,
        ).stdout.strip()
    except OSError:
        commit = ""
    versions = ", ".join([f"vrampool {commit}".strip(), *peers])
    return f"Versions: {versions}."


def measure_speed(arguments: argparse.Namespace, rows: list[str]) -> Results:
    launcher = Launcher(arguments.build, frozenset(arguments.only))
    card_name = None if arguments.simulate else launcher.real_card_name()
    results = Results([describe_machine(card_name), describe_versions(arguments.peer)])
    host = HostRows(
        launcher, Card() if card_name else ROOMY_CARD, arguments.repeats, results
    )
    steps: dict[str, Callable[[], None]] = {
        "pairs": host.pairs,
        "threads": host.threads,
        "live": host.live,
        "floor": lambda: upkeep.floor(launcher, results),
        "idle": lambda: upkeep.idle(launcher, results),
    }
    for row in rows:
        print(f"bench: {row}", file=sys.stderr)
        steps[row]()
    results.skipped = launcher.skipped
    return results


def measure_scale(arguments: argparse.Namespace) -> Results:
    results = Results([describe_machine(None), describe_versions(arguments.peer)])
    print("bench: scale", file=sys.stderr)
    launcher = Launcher(arguments.build, frozenset(arguments.only))
    scale.run(launcher, arguments.repeats, results)
    return results


def measure_gate(arguments: argparse.Namespace) -> Results:
    results = Results([describe_machine(None), describe_versions([])])
    print("bench: gate", file=sys.stderr)
    launcher = Launcher(arguments.build, frozenset(arguments.only))
    gate.run(launcher, arguments.repeats, results)
    return results


def measure_bursts(arguments: argparse.Namespace) -> Results:
    results = Results([describe_versions(arguments.peer)])
    print("bench: bursts", file=sys.stderr)
    bursts.run(Launcher(arguments.build, frozenset(arguments.only)), results)
    return results


def measure_sleep(arguments: argparse.Namespace) -> Results:
    launcher = Launcher(arguments.build, frozenset(arguments.only))
    card_name = None if arguments.simulate else launcher.real_card_name()
    results = Results([describe_machine(card_name), describe_versions([])])
    print("bench: sleep", file=sys.stderr)
    card = Card() if card_name else ROOMY_CARD
    sleep_speed.run(launcher, card, arguments.repeats, results)
    return results


def measure_traces(arguments: argparse.Namespace, chosen: TraceSet) -> Results:
    launcher = Launcher(arguments.build, frozenset(arguments.only))
    results = Results([describe_versions(arguments.peer)])
    results.trace_origin = f"The traces are {chosen.origin}. Their cards are simulated."
    print("bench: traces", file=sys.stderr)
    traces.run(launcher, chosen.paths, results)
    results.skipped = launcher.skipped
    return results


def run(arguments: argparse.Namespace, scratch: Path) -> None:
    chosen = None
    if "traces" in arguments.rows:
        chosen = trace_set.choose(arguments.trace, arguments.seed, scratch)
    if arguments.list_needs:
        has_peers = set(arguments.rows) - {"floor", "idle", "gate", "sleep"}
        print("needs:", *(arguments.only if has_peers else ()))
        return

    sections = {}  # By their names in the page's markers.
    speed_rows = [row for row in SPEED_ROWS if row in arguments.rows]
    if speed_rows:
        sections["speed"] = measure_speed(arguments, speed_rows)
    if "bursts" in arguments.rows:
        sections["bursts"] = measure_bursts(arguments)
    if "gate" in arguments.rows:
        sections["gate"] = measure_gate(arguments)
    if "scale" in arguments.rows:
        sections["scale"] = measure_scale(arguments)
    if "sleep" in arguments.rows:
        sections["sleep"] = measure_sleep(arguments)
    if chosen:
        name = "generated" if chosen.is_generated else "recorded"
        sections[name] = measure_traces(arguments, chosen)

    whole = Results.joined(list(sections.values()))
    print(whole.markdown() if arguments.markdown else whole.text())
    if arguments.update_docs:
        for name, results in sections.items():
            page.update(name, results)


def main() -> None:
    arguments = parse_arguments()
    try:
        with tempfile.TemporaryDirectory(prefix="vrampool-bench-") as scratch:
            run(arguments, Path(scratch))
    except (ProgramError, TraceError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
