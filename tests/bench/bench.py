"""Runs vrampool beside its peers, and judges it against its targets."""

from __future__ import annotations

import argparse
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import traces
import upkeep
from host_time import HostRows
from launcher import FAMILIES, ROOMY_CARD, Card, Launcher, ProgramError
from results import Results

CHECKOUT = Path(__file__).resolve().parents[2]
TRACE_FOLDER = Path("../shared/traces")  # From the checkout.
PAGE = CHECKOUT / "docs" / "performance.md"
PAGE_START = "<!-- scripts/bench --update-docs writes from here -->"
PAGE_END = "<!-- to here -->"

ROWS = ("pairs", "threads", "live", "traces", "floor", "idle")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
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
        help=f"a CSV file, or part of a name in {TRACE_FOLDER}; may be repeated",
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
    is_whole = (set(arguments.rows), set(arguments.only)) == (set(ROWS), set(FAMILIES))
    if arguments.update_docs and (not is_whole or arguments.trace):
        parser.error("--update-docs needs a whole run")

    stock = sorted((CHECKOUT / TRACE_FOLDER).glob("*.csv"))
    arguments.traces = [] if arguments.trace else stock
    for name in arguments.trace:
        named = [path for path in stock if name in path.name]
        if not named and not Path(name).is_file():
            parser.error(f"--trace {name} is no file, and not in {TRACE_FOLDER}")
        arguments.traces += [Path(name)] if Path(name).is_file() else named
    return arguments


def describe(card_name: str | None, peers: list[str]) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    processor = f"{model[1]}, {platform.machine()}" if model else platform.machine()
    card = (
        f"the card is a real {card_name}; traces and modelled times are simulated"
        if card_name
        else "the card is simulated, so no figure is a real driver's"
    )
    try:
        commit = subprocess.run(
            ["git", "-C", CHECKOUT, "describe", "--always", "--dirty"],
            capture_output=True,
            text=True,
        ).stdout.strip()
    except OSError:
        commit = ""
    versions = ", ".join([f"vrampool {commit}".strip(), *peers])
    return (
        f"Host times are measured on {len(os.sched_getaffinity(0))} CPUs "
        f"({processor}), load {os.getloadavg()[0]:.1f} at the start; {card}.\n"
        f"Versions: {versions}."
    )


def measure(arguments: argparse.Namespace) -> Results:
    launcher = Launcher(arguments.build, frozenset(arguments.only))
    card_name = None if arguments.simulate else launcher.real_card_name()
    results = Results(describe(card_name, arguments.peer))
    host = HostRows(
        launcher, Card() if card_name else ROOMY_CARD, arguments.repeats, results
    )

    def play_traces() -> None:
        if arguments.traces:
            traces.run(launcher, arguments.traces, results)
        else:
            results.notes.append(f"Traces are skipped: {TRACE_FOLDER} has none.")

    steps: dict[str, Callable[[], None]] = {
        "pairs": host.pairs,
        "threads": host.threads,
        "live": host.live,
        "traces": play_traces,
        "floor": lambda: upkeep.floor(launcher, results),
        "idle": lambda: upkeep.idle(launcher, results),
    }
    for row in ROWS:
        if row in arguments.rows:
            print(f"bench: {row}", file=sys.stderr)
            steps[row]()
    for label, reason in launcher.skipped.items():
        results.notes.append(f"{label} is skipped: {reason}.")
    return results


def update_page(figures: str) -> None:
    before, _, rest = PAGE.read_text().partition(PAGE_START)
    _, end, after = rest.partition(PAGE_END)
    if not end:
        sys.exit(f"bench: {PAGE} has lost its markers")
    PAGE.write_text(f"{before}{PAGE_START}\n\n{figures}\n\n{PAGE_END}{after}")


def main() -> None:
    arguments = parse_arguments()
    if arguments.list_needs:
        has_peers = set(arguments.rows) - {"floor", "idle"}
        print("needs:", *(arguments.only if has_peers else ()))
        return
    try:
        results = measure(arguments)
    except ProgramError as error:
        sys.exit(f"bench: {error}")
    print(results.markdown() if arguments.markdown else results.text())
    if arguments.update_docs:
        update_page(results.markdown())


if __name__ == "__main__":
    main()
