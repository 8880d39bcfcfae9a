"""The row for a job that needs the same memory again after each short pause."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from launcher import EXPANDABLE, GIB, PAGED, POOLS, ROOMY_CARD, Contender, Launcher
from results import Results, Table

BURST_GIB = 4
INTERVAL_S = 2
BURSTS = range(1, 9)
FIRST_JUDGED = 5


def measure(launcher: Launcher, contender: Contender) -> dict[int, float]:
    """The map calls of each burst, by its number."""
    arguments = len(BURSTS), BURST_GIB * GIB, INTERVAL_S * 1000
    figures = launcher.figures("bursts", contender, ROOMY_CARD, *arguments)
    return {burst: figures[f"map_calls_{burst}"] for burst in BURSTS}


def run(launcher: Launcher, results: Results) -> None:
    contenders = launcher.available(ROOMY_CARD, *POOLS, PAGED, EXPANDABLE)
    if not contenders:
        return
    # They sleep most of the time, and each has a card of its own.
    with ThreadPoolExecutor(len(contenders)) as workers:
        runs = list(workers.map(lambda each: measure(launcher, each), contenders))
    what = f"{BURST_GIB} GiB every {INTERVAL_S} s"
    rows = [["Allocator", *map(str, BURSTS)]]
    for contender, maps in zip(contenders, runs):
        rows.append([contender.label, *(f"{count:,.0f}" for count in maps.values())])
        if contender in POOLS:
            late = sum(maps[burst] for burst in BURSTS if burst >= FIRST_JUDGED)
            results.judge(
                f"{what}, map calls in bursts {FIRST_JUDGED} to {BURSTS[-1]}, "
                + contender.pages,
                f"{late:,.0f}",
                "0",
                late == 0,
            )
    results.tables.append(Table(f"{what}: simulated map calls in each burst", rows))
