"""The rows that play traces: the smallest card, and the driver's time and calls."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from launcher import (
    COSTS,
    COSTS_LEGEND,
    EXPANDABLE,
    MIB,
    PAGED,
    PEERS,
    POOL,
    POOL_LARGE_PAGES,
    ROOMY_CARD,
    Card,
    Contender,
    Launcher,
)
from results import NO_FIT, Results, Table
from trace_set import REFERENCE_NAMES

STEP_BYTES = 2 * MIB
LARGEST_CARD_OVER_LIVE = 16
MARGIN_PERCENTS = (3, 10)
TIGHT_PERCENT = min(MARGIN_PERCENTS)
MOST_MEAN_PERCENT = 0.4
# Paged PyTorch's targets: on any trace, and on the reference traces.
PAGED_MOST_PERCENT = 1.5
REFERENCE_MOST_PERCENT = 2
REFERENCE_MOST_MEAN_PERCENT = 0.6
REFERENCE_MOST_MAPPING_CALLS = 88_850
NANOSECOND_MS = 1e-6  # Stands in for 0 as a divisor.
CALL_KINDS = ("map", "unmap", "memory", "wait")
CALLS_LEGEND = "/".join(CALL_KINDS) + " calls"


def smallest_fit(least_bytes: int, fits: Callable[[int], bool]) -> float:
    """Searches as `vrampool replay --find-card` does. Infinite if none fits."""
    failing = (least_bytes - 1) // STEP_BYTES
    most = (failing + 1) * LARGEST_CARD_OVER_LIVE
    stride = failing // 512 + 1
    while not fits((failing + stride) * STEP_BYTES):
        failing += stride
        stride *= 2
        if failing >= most:
            return math.inf
    fitting = failing + stride
    while fitting - failing > 1:
        middle = (failing + fitting) // 2
        if fits(middle * STEP_BYTES):
            fitting = middle
        else:
            failing = middle
    return fitting * STEP_BYTES


def show(value: float, form: str) -> str:
    return form.format(value) if math.isfinite(value) else NO_FIT


@dataclass(frozen=True)
class Calls:
    """Counts of driver calls, in the order of CALL_KINDS."""

    whole: list[float]
    last_half: list[float]

    @staticmethod
    def of(run: dict[str, float]) -> Calls:
        return Calls(
            [run[f"{kind}_calls"] for kind in CALL_KINDS],
            [run[f"last_half_{kind}_calls"] for kind in CALL_KINDS],
        )

    @staticmethod
    def mean(runs: Sequence[Calls]) -> Calls:
        return Calls(
            [mean(kind) for kind in zip(*(run.whole for run in runs))],
            [mean(kind) for kind in zip(*(run.last_half for run in runs))],
        )

    def cells(self) -> list[str]:
        parts = self.whole, self.last_half
        return ["/".join(f"{count:.0f}" for count in part) for part in parts]


@dataclass(frozen=True)
class Outcome:
    """One allocator on one trace. What did not fit is infinite."""

    peak_live_bytes: int
    over_live_percent: float
    driver_ms: dict[tuple[int, str], float]  # By margin and costs.
    calls: dict[int, Calls]  # By margin, where it fits.

    @property
    def mapping_calls(self) -> float:
        """Maps and unmaps together, on the tightest card."""
        calls = self.calls.get(TIGHT_PERCENT)
        if not calls:
            return math.inf
        return sum(calls.whole[CALL_KINDS.index(kind)] for kind in ("map", "unmap"))


def play(launcher: Launcher, contender: Contender, trace: Path) -> Outcome:
    def on(card: Card) -> dict[str, float]:
        return launcher.figures("trace", contender, card, trace)

    peak_bytes = max(int(on(ROOMY_CARD)["peak_live_bytes"]), 1)
    card_bytes = smallest_fit(peak_bytes, lambda size: bool(on(Card(size))["fits"]))
    driver_ms = {}
    calls = {}
    for margin in MARGIN_PERCENTS:
        steps = math.ceil(peak_bytes * (100 + margin) / (100 * STEP_BYTES))
        runs = [on(Card(steps * STEP_BYTES, costs)) for costs in COSTS]
        for costs, run in zip(COSTS, runs):
            time_ns = run["modelled_ns"] if run["fits"] else math.inf
            driver_ms[margin, costs] = time_ns / 1e6
        # No call takes its modelled time, so the costs do not change the calls.
        if all(run["fits"] for run in runs):
            calls[margin] = Calls.of(runs[0])
    return Outcome(peak_bytes, 100 * (card_bytes / peak_bytes - 1), driver_ms, calls)


# For each allocator's label, an outcome for each trace in turn.
Outcomes = dict[str, list[Outcome]]


def report_cards(names: Sequence[str], outcomes: Outcomes, results: Results) -> None:
    percents = {
        label: [each.over_live_percent for each in column]
        for label, column in outcomes.items()
    }
    rows = [["Trace", "Peak live, MiB", *outcomes]]
    for name, row in zip(names, zip(*outcomes.values())):
        cells = [show(each.over_live_percent, "{:.2f}%") for each in row]
        rows.append([name, f"{row[0].peak_live_bytes // MIB:,}", *cells])
    means = {label: mean(column) for label, column in percents.items()}
    rows.append(["mean", "", *(show(each, "{:.2f}%") for each in means.values())])
    results.tables.append(Table("Smallest simulated card, over peak live bytes", rows))

    if POOL.label not in outcomes:
        return
    results.judge(
        f"Smallest card over live bytes, mean of {len(names)}",
        show(means[POOL.label], "{:.2f}%"),
        f"at most {MOST_MEAN_PERCENT}%",
        means[POOL.label] <= MOST_MEAN_PERCENT,
    )
    if EXPANDABLE.label in outcomes:
        pairs = zip(percents[POOL.label], percents[EXPANDABLE.label])
        worse = sum(ours > theirs for ours, theirs in pairs)
        results.judge(
            f"Smallest card, against {EXPANDABLE.label}",
            f"larger on {worse} of {len(names)}",
            "larger on none",
            worse == 0,
        )


def report_driver_time(
    names: Sequence[str], outcomes: Outcomes, margin: int, results: Results
) -> None:
    def cell(values: Sequence[float], form: str) -> str:
        fits = all(map(math.isfinite, values))
        return " / ".join(map(form.format, values)) if fits else NO_FIT

    def times(outcome: Outcome) -> list[float]:
        return [outcome.driver_ms[margin, costs] for costs in COSTS]

    rows = [["Trace", *outcomes]]
    for name, row in zip(names, zip(*outcomes.values())):
        rows.append([name, *(cell(times(each), "{:.1f}") for each in row)])
    title = (
        f"Driver time on a simulated card {margin}% over live: "
        f"modelled ms, {COSTS_LEGEND}"
    )
    results.tables.append(Table(title, rows, is_detail=True))
    if POOL.label not in outcomes or EXPANDABLE.label not in outcomes:
        return

    rows[0].append(f"{POOL.label} over {EXPANDABLE.label}")
    all_ratios = []
    for line, ours, theirs in zip(
        rows[1:], outcomes[POOL.label], outcomes[EXPANDABLE.label]
    ):
        # Not fitting is a miss for us, even where the peer does not fit either.
        ratios = [
            mine / max(other, NANOSECOND_MS) if math.isfinite(mine) else math.inf
            for mine, other in zip(times(ours), times(theirs))
        ]
        line.append(cell(ratios, "{:.2f}x") if all(ratios) else "")
        all_ratios.append(ratios)
    slower = sum(max(ratios) > 1 for ratios in all_ratios)
    worst = cell([max(model) for model in zip(*all_ratios)], "{:.2f}x")
    results.judge(
        f"Modelled driver time at {margin}% over live, against {EXPANDABLE.label}",
        f"more on {slower} of {len(names)}; worst {worst}",
        "more on none",
        slower == 0,
    )


def report_calls(
    names: Sequence[str], outcomes: Outcomes, margin: int, results: Results
) -> None:
    rows = [["Trace", "Allocator", "Whole trace", "Last half"]]
    for name, row in zip(names, zip(*outcomes.values())):
        for label, outcome in zip(outcomes, row):
            calls = outcome.calls.get(margin)
            rows.append([name, label, *(calls.cells() if calls else [NO_FIT, ""])])
    title = f"Driver calls on a simulated card {margin}% over live: {CALLS_LEGEND}"
    results.tables.append(Table(title, rows, is_detail=True))


def report_mapping(names: Sequence[str], outcomes: Outcomes, results: Results) -> None:
    counts = [[each.mapping_calls for each in column] for column in outcomes.values()]
    mappers = {
        label: [*column, sum(column)]
        for label, column in zip(outcomes, counts)
        if any(0 < count < math.inf for count in column)
    }
    if not mappers:
        return
    rows = [["Trace", *mappers]]
    for name, row in zip([*names, "sum"], zip(*mappers.values())):
        rows.append([name, *(show(count, "{:,.0f}") for count in row)])
    title = f"Map and unmap calls on a simulated card {TIGHT_PERCENT}% over live"
    results.tables.append(Table(title, rows))


def judge_paging(
    names: Sequence[str], column: Sequence[Outcome], results: Results
) -> None:
    def at_most(what: str, found: float, most: float, form: str) -> None:
        results.judge(
            f"Paged PyTorch, {what}",
            show(found, form),
            "at most " + form.format(most),
            found <= most,
        )

    percents = [each.over_live_percent for each in column]
    is_reference = set(names) <= REFERENCE_NAMES
    at_most(
        f"smallest card over live bytes, worst of {len(names)}",
        max(percents),
        REFERENCE_MOST_PERCENT if is_reference else PAGED_MOST_PERCENT,
        "{:.2f}%",
    )
    if sorted(names) != sorted(REFERENCE_NAMES):
        return
    at_most(
        f"smallest card over live bytes, mean of {len(names)}",
        mean(percents),
        REFERENCE_MOST_MEAN_PERCENT,
        "{:.2f}%",
    )
    at_most(
        f"map and unmap calls at {TIGHT_PERCENT}% over live, sum of {len(names)}",
        sum(each.mapping_calls for each in column),
        REFERENCE_MOST_MAPPING_CALLS,
        "{:,.0f}",
    )


def summarise_driver(outcomes: Outcomes, results: Results) -> None:
    def cell(column: Sequence[Outcome], margin: int) -> str:
        times = [[each.driver_ms[margin, costs] for costs in COSTS] for each in column]
        fitting = [each for each in times if all(map(math.isfinite, each))]
        if not fitting:
            return NO_FIT
        means = " / ".join(f"{mean(each):.0f}" for each in zip(*fitting))
        misses = len(fitting) < len(column)
        return f"{means} ({len(fitting)} of {len(column)} fit)" if misses else means

    # The most allocators fit the largest card, so their calls are compared there.
    widest = max(MARGIN_PERCENTS)
    cards = [f"Card {each}% over live" for each in MARGIN_PERCENTS]
    rows = [["Allocator", *cards, f"Calls at {widest}%", "In the last half"]]
    for label, column in outcomes.items():
        times = [cell(column, margin) for margin in MARGIN_PERCENTS]
        calls = [each.calls[widest] for each in column if widest in each.calls]
        rows.append(
            [label, *times, *(Calls.mean(calls).cells() if calls else ["", ""])]
        )
    title = (
        f"Means of the traces that fit: modelled ms, {COSTS_LEGEND}; "
        f"simulated {CALLS_LEGEND}"
    )
    results.tables.append(Table(title, rows))


def run(launcher: Launcher, traces: Sequence[Path], results: Results) -> None:
    contenders = launcher.available(ROOMY_CARD, POOL, POOL_LARGE_PAGES, PAGED, *PEERS)
    if not contenders:
        return
    # Nothing here is timed, so the plays can share the machine.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as workers:
        plays = {
            each.label: [workers.submit(play, launcher, each, path) for path in traces]
            for each in contenders
        }
        outcomes = {
            label: [each.result() for each in column] for label, column in plays.items()
        }
    names = [path.stem for path in traces]
    report_cards(names, outcomes, results)
    for margin in MARGIN_PERCENTS:
        report_driver_time(names, outcomes, margin, results)
        report_calls(names, outcomes, margin, results)
    report_mapping(names, outcomes, results)
    summarise_driver(outcomes, results)
    if PAGED.label in outcomes:
        judge_paging(names, outcomes[PAGED.label], results)
