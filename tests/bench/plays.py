"""Plays one trace with one allocator, on each of the cards that are compared."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from statistics import mean

from launcher import COSTS, MIB, POOLS, ROOMY_CARD, Card, Contender, Launcher

STEP_BYTES = 2 * MIB
LARGEST_CARD_OVER_LIVE = 16
# Cards, by how far they are over the peak of live bytes.
STEADY_PERCENT = 1
TIGHT_PERCENT = 3
WIDE_PERCENT = 10
ROOMY_PERCENT = 200
MODELLED_PERCENTS = (TIGHT_PERCENT, WIDE_PERCENT)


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


@dataclass(frozen=True)
class Calls:
    """Counts of driver calls. A wait is the host's."""

    map: float
    unmap: float
    memory: float
    wait: float

    @staticmethod
    def of(run: dict[str, float], prefix: str = "") -> Calls:
        return Calls(*(run[f"{prefix}{kind.name}_calls"] for kind in fields(Calls)))

    @staticmethod
    def mean(some: Sequence[Calls]) -> Calls:
        return Calls(*(mean(kind) for kind in zip(*(astuple(each) for each in some))))

    @property
    def mapping(self) -> float:
        return self.map + self.unmap

    def cell(self) -> str:
        return "/".join(f"{count:.0f}" for count in astuple(self))


@dataclass(frozen=True)
class Shape:
    """What programs/steps.h finds in a trace."""

    events: int
    step_events: int  # 0 unless it has a fixed shape.
    first_steady_event: int


@dataclass(frozen=True)
class Outcome:
    """One allocator on one trace. What did not fit is infinite."""

    peak_live_bytes: int
    shape: Shape
    over_live_percent: float  # Of the smallest card.
    roomy_held_percent: float  # The card's own peak, over live.
    driver_ms: dict[int, list[float]]  # By margin, for each of COSTS.
    calls: dict[int, Calls]  # By margin, where it fits.
    steady_calls: dict[int, Calls]  # The same, after the first steps.
    # Those at STEADY_PERCENT with a GPU that lags, for POOLS on a fixed shape.
    lagging_calls: Calls | None

    @property
    def mapping_calls(self) -> float:
        """Maps and unmaps together, on the tight card."""
        calls = self.calls.get(TIGHT_PERCENT)
        return calls.mapping if calls else math.inf


def play(launcher: Launcher, contender: Contender, trace: Path) -> Outcome:
    def on(card: Card, *options: str) -> dict[str, float]:
        return launcher.figures("trace", contender, card, trace, *options)

    def over_live(margin: int, costs: str = COSTS[0]) -> Card:
        steps = math.ceil(peak_bytes * (100 + margin) / (100 * STEP_BYTES))
        return Card(steps * STEP_BYTES, costs)

    def percent(size_bytes: float) -> float:
        return 100 * (size_bytes / peak_bytes - 1)

    first = on(ROOMY_CARD)
    peak_bytes = max(int(first["peak_live_bytes"]), 1)
    card_bytes = smallest_fit(peak_bytes, lambda size: bool(on(Card(size))["fits"]))
    roomy = on(over_live(ROOMY_PERCENT))
    is_judged = contender in POOLS and first["step_events"]
    lagging = on(over_live(STEADY_PERCENT), "lag") if is_judged else None
    runs = {STEADY_PERCENT: [on(over_live(STEADY_PERCENT))]}
    driver_ms = {}
    for margin in MODELLED_PERCENTS:
        runs[margin] = [on(over_live(margin, costs)) for costs in COSTS]
        driver_ms[margin] = [
            run["modelled_ns"] / 1e6 if run["fits"] else math.inf
            for run in runs[margin]
        ]
    # No call takes its modelled time, so the costs do not change the calls.
    fitting = {
        margin: some[0]
        for margin, some in runs.items()
        if all(run["fits"] for run in some)
    }
    return Outcome(
        peak_bytes,
        Shape(*(int(first[each.name]) for each in fields(Shape))),
        percent(card_bytes),
        percent(roomy["peak_held_bytes"]) if roomy["fits"] else math.inf,
        driver_ms,
        {margin: Calls.of(run) for margin, run in fitting.items()},
        {margin: Calls.of(run, "steady_") for margin, run in fitting.items()},
        Calls.of(lagging, "steady_") if lagging and lagging["fits"] else None,
    )
