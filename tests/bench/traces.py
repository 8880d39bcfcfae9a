"""The row that plays traces: its tables and its targets."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from launcher import (
    COSTS_LEGEND,
    EXPANDABLE,
    MIB,
    PAGED,
    PEERS,
    POOL,
    POOL_AUTO,
    POOLS,
    ROOMY_CARD,
    Launcher,
)
from plays import (
    MODELLED_PERCENTS,
    STEADY_PERCENT,
    TIGHT_PERCENT,
    WIDE_PERCENT,
    Calls,
    Outcome,
    Shape,
    play,
)
from results import NO_FIT, Results, Table
from trace_set import REFERENCE_NAMES

MOST_MEAN_PERCENTS = ((POOL, 0.25), (POOL_AUTO, 0.6))
MOST_HELD_PERCENT = 6
# Paged PyTorch's targets: on any trace, and on the reference traces.
PAGED_MOST_PERCENT = 1.5
REFERENCE_MOST_PERCENT = 2
REFERENCE_MOST_MEAN_PERCENT = 0.6
REFERENCE_MOST_MAPPING_CALLS = 88_850
NANOSECOND_MS = 1e-6  # Stands in for 0 as a divisor.
CALLS_LEGEND = "map/unmap/memory/wait calls"

# For each allocator's label, an outcome for each trace in turn.
Outcomes = dict[str, list[Outcome]]


def show(value: float, form: str) -> str:
    return form.format(value) if math.isfinite(value) else NO_FIT


def show_models(values: Sequence[float], form: str) -> str:
    fits = all(map(math.isfinite, values))
    return " / ".join(map(form.format, values)) if fits else NO_FIT


def ratio(ours: float, theirs: float) -> float:
    """Not fitting is a miss for us, even where the peer does not fit either."""
    return ours / max(theirs, NANOSECOND_MS) if math.isfinite(ours) else math.inf


def compared(outcomes: Outcomes) -> list[tuple[Outcome, Outcome]]:
    """Auto pages beside expandable_segments, for each trace, if both ran."""
    ours = outcomes.get(POOL_AUTO.label, [])
    return list(zip(ours, outcomes.get(EXPANDABLE.label, [])))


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
    for pool, most in MOST_MEAN_PERCENTS:
        results.judge(
            f"Smallest card over live bytes, mean of {len(names)}, {pool.pages}",
            show(means[pool.label], "{:.2f}%"),
            f"at most {most}%",
            means[pool.label] <= most,
        )
    if EXPANDABLE.label in outcomes:
        pairs = zip(percents[POOL.label], percents[EXPANDABLE.label])
        worse = sum(ours > theirs for ours, theirs in pairs)
        results.judge(
            f"Smallest card against {EXPANDABLE.label}, {POOL.pages}",
            f"larger on {worse} of {len(names)}",
            "larger on none",
            worse == 0,
        )


def report_held(names: Sequence[str], outcomes: Outcomes, results: Results) -> None:
    rows = [["Trace", *outcomes]]
    for name, row in zip(names, zip(*outcomes.values())):
        rows.append([name, *(show(each.roomy_held_percent, "{:.2f}%") for each in row)])
    worst = {
        label: max(each.roomy_held_percent for each in column)
        for label, column in outcomes.items()
    }
    rows.append(["worst", *(show(each, "{:.2f}%") for each in worst.values())])
    title = "Peak held on a simulated card three times live, over peak live bytes"
    results.tables.append(Table(title, rows))
    for pool in POOLS if POOL.label in outcomes else ():
        results.judge(
            f"Peak held on a card three times live, worst of {len(names)}, "
            + pool.pages,
            show(worst[pool.label], "{:.2f}%"),
            f"at most {MOST_HELD_PERCENT}%",
            worst[pool.label] <= MOST_HELD_PERCENT,
        )


def report_steady(names: Sequence[str], outcomes: Outcomes, results: Results) -> None:
    def cell(some: Sequence[Calls | None]) -> str:
        calls = [each for each in some if each]
        if len(calls) < len(some):
            return NO_FIT
        mapping = sum(each.mapping for each in calls)
        return f"{mapping:,.0f} / {sum(each.wait for each in calls):,.0f}"

    def steady(outcome: Outcome) -> Calls | None:
        return outcome.steady_calls.get(STEADY_PERCENT)

    def judge(title: str, some: Sequence[Calls | None]) -> None:
        is_quiet = all(each and each.mapping + each.wait == 0 for each in some)
        results.judge(title, cell(some), "0 / 0", is_quiet)

    def first_steps(shape: Shape) -> str:
        if not shape.step_events:
            return "a quarter"
        skipped = shape.first_steady_event / shape.step_events
        return f"{skipped:.0f} of {shape.events / shape.step_events:.0f} steps"

    rows = [["Trace", "Left out", *outcomes]]
    for name, row in zip(names, zip(*outcomes.values())):
        cells = [cell([steady(each)]) for each in row]
        rows.append([name, first_steps(row[0].shape), *cells])
    what = "map and unmap calls / host waits"
    title = f"After the first steps, on a simulated card {STEADY_PERCENT}% over live"
    results.tables.append(Table(f"{title}: {what}", rows))

    for pool in POOLS if POOL.label in outcomes else ():
        fixed = [each for each in outcomes[pool.label] if each.shape.step_events]
        if fixed:
            judge(
                f"Fixed shapes at {STEADY_PERCENT}% over live, {what} after the "
                f"first steps, {pool.pages}",
                [steady(each) for each in fixed],
            )
            judge(
                f"The same with a GPU that lags, {pool.pages}",
                [each.lagging_calls for each in fixed],
            )


def report_mapping(names: Sequence[str], outcomes: Outcomes, results: Results) -> None:
    counts = [[each.mapping_calls for each in column] for column in outcomes.values()]
    mappers = {
        label: [*column, sum(column)]
        for label, column in zip(outcomes, counts)
        if any(0 < count < math.inf for count in column)
    }
    if mappers:
        rows = [["Trace", *mappers]]
        for name, row in zip([*names, "sum"], zip(*mappers.values())):
            rows.append([name, *(show(count, "{:,.0f}") for count in row)])
        title = f"Map and unmap calls on a simulated card {TIGHT_PERCENT}% over live"
        results.tables.append(Table(title, rows))

    if pairs := compared(outcomes):
        ours, theirs = (sum(each.mapping_calls for each in s) for s in zip(*pairs))
        results.judge(
            f"Map and unmap calls at {TIGHT_PERCENT}% over live, "
            f"sum of {len(names)}, {POOL_AUTO.pages}",
            show(ours, "{:,.0f}"),
            f"at most {EXPANDABLE.label}' {show(theirs, '({:,.0f})')}",
            verdict([ours], [theirs]),
        )


def verdict(ours: Sequence[float], theirs: Sequence[float]) -> bool | None:
    """Whether none of our sums is larger. A peer that did not fit has no sum."""
    if not all(map(math.isfinite, ours)):
        return False
    if not all(map(math.isfinite, theirs)):
        return None
    return all(mine <= other for mine, other in zip(ours, theirs))


def summed_ms(column: Sequence[Outcome], margin: int) -> list[float]:
    return [sum(model) for model in zip(*(each.driver_ms[margin] for each in column))]


def report_driver_time(
    names: Sequence[str], outcomes: Outcomes, margin: int, results: Results
) -> None:
    rows = [["Trace", *outcomes]]
    for name, row in zip(names, zip(*outcomes.values())):
        times = [each.driver_ms[margin] for each in row]
        rows.append([name, *(show_models(each, "{:.1f}") for each in times)])
    sums = [summed_ms(column, margin) for column in outcomes.values()]
    rows.append(["sum", *(show_models(each, "{:.1f}") for each in sums)])
    title = (
        f"Driver time on a simulated card {margin}% over live: "
        f"modelled ms, {COSTS_LEGEND}"
    )
    results.tables.append(Table(title, rows, is_detail=True))


def judge_driver_time(outcomes: Outcomes, results: Results) -> None:
    pairs = compared(outcomes)
    if not pairs:
        return
    ours, theirs = (summed_ms(side, TIGHT_PERCENT) for side in zip(*pairs))
    singles = [
        list(map(ratio, mine.driver_ms[TIGHT_PERCENT], other.driver_ms[TIGHT_PERCENT]))
        for mine, other in pairs
    ]
    slower = sum(max(ratios) > 1 for ratios in singles)
    is_met = verdict(ours, theirs)
    found = show_models(list(map(ratio, ours, theirs)), "{:.2f}x")
    results.judge(
        f"Modelled driver time at {TIGHT_PERCENT}% over live, {COSTS_LEGEND}, "
        f"sum of {len(pairs)}, {POOL_AUTO.pages}",
        (f"{EXPANDABLE.label}: {NO_FIT}" if is_met is None else found)
        + f"; more on {slower} of {len(pairs)}, "
        + f"worst {show(max(map(max, singles)), '{:.2f}x')}",
        f"at most {EXPANDABLE.label}' in each",
        is_met,
    )


def report_calls(
    names: Sequence[str], outcomes: Outcomes, margin: int, results: Results
) -> None:
    rows = [["Trace", "Allocator", "Whole trace", "After the first steps"]]
    for name, row in zip(names, zip(*outcomes.values())):
        for label, each in zip(outcomes, row):
            cells = [NO_FIT, ""]
            if margin in each.calls:
                cells = [each.calls[margin].cell(), each.steady_calls[margin].cell()]
            rows.append([name, label, *cells])
    title = f"Driver calls on a simulated card {margin}% over live: {CALLS_LEGEND}"
    results.tables.append(Table(title, rows, is_detail=True))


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
        times = [each.driver_ms[margin] for each in column]
        fitting = [each for each in times if all(map(math.isfinite, each))]
        if not fitting:
            return NO_FIT
        means = " / ".join(f"{mean(each):.0f}" for each in zip(*fitting))
        misses = len(fitting) < len(column)
        return f"{means} ({len(fitting)} of {len(column)} fit)" if misses else means

    # The most allocators fit the wider card, so their calls are compared there.
    def mean_calls(column: Sequence[dict[int, Calls]]) -> str:
        calls = [each[WIDE_PERCENT] for each in column if WIDE_PERCENT in each]
        return Calls.mean(calls).cell() if calls else ""

    cards = [f"Card {each}% over live" for each in MODELLED_PERCENTS]
    rows = [["Allocator", *cards, f"Calls at {WIDE_PERCENT}%", "After the first steps"]]
    for label, column in outcomes.items():
        times = [cell(column, margin) for margin in MODELLED_PERCENTS]
        whole = mean_calls([each.calls for each in column])
        steady = mean_calls([each.steady_calls for each in column])
        rows.append([label, *times, whole, steady])
    title = (
        f"Means of the traces that fit: modelled ms, {COSTS_LEGEND}; "
        f"simulated {CALLS_LEGEND}"
    )
    results.tables.append(Table(title, rows))


def run(launcher: Launcher, traces: Sequence[Path], results: Results) -> None:
    contenders = launcher.available(ROOMY_CARD, *POOLS, PAGED, *PEERS)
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
    report_held(names, outcomes, results)
    report_steady(names, outcomes, results)
    for margin in MODELLED_PERCENTS:
        report_driver_time(names, outcomes, margin, results)
        report_calls(names, outcomes, margin, results)
    report_mapping(names, outcomes, results)
    judge_driver_time(outcomes, results)
    summarise_driver(outcomes, results)
    if PAGED.label in outcomes:
        judge_paging(names, outcomes[PAGED.label], results)
