"""The row that times each call after a usual history, and after ten times it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from launcher import MIB, PAGED, POOL, ROOMY_CARD, Contender, Launcher
from results import Results, Table

FACTOR = 10

CALLS = {
    "pair_ns": "Pair",
    "growth_ns": "Growth",
    "memory_query_ns": "Memory query",
    "pointer_query_ns": "Pointer query",
    "refusal_ns": "Refusal",
    "stream_ns": "New stream",
}
# The background thread would tidy the history away.
UNDISTURBED = {"POOL_IDLE_MS": "-1", "POOL_PRESSURE": "0", "POOL_RECLAIM_MS": "-1"}


@dataclass(frozen=True)
class History:
    kind: str
    usual_count: int
    contender: Contender = POOL

    def contender_at(self, count: int) -> Contender:
        settings = {**self.contender.settings, **UNDISTURBED}
        if self.kind == "holes":
            # The cap is nearly full, so a new block needs the holes' pages.
            settings["POOL_LIMIT"] = f"{3 * count + 64}M"
        return replace(self.contender, settings=settings)


HISTORIES = (
    History("holes", 2_000),
    History("streams", 100),
    History("threads", 25),
    History("tensors", 10_000, PAGED),
    History("refusals", 1_000),
)


def measure(
    launcher: Launcher, history: History, count: int, repeats: int
) -> dict[str, float]:
    """Each figure's least value over the runs."""
    contender = history.contender_at(count)
    runs = [
        launcher.figures("scale", contender, ROOMY_CARD, history.kind, count)
        for _ in range(repeats)
    ]
    return {name: min(run[name] for run in runs) for name in runs[0]}


def run(launcher: Launcher, repeats: int, results: Results) -> None:
    rows = [["After", *CALLS.values(), "Host memory, MiB"]]
    for history in HISTORIES:
        if not launcher.available(ROOMY_CARD, history.contender):
            continue
        for count in history.usual_count, FACTOR * history.usual_count:
            figures = measure(launcher, history, count, repeats)
            times = [f"{figures[name] / 1000:.2f}" for name in CALLS]
            heap = f"{figures['heap_bytes'] / MIB:.1f}"
            rows.append([f"{count:,} {history.kind}", *times, heap])
    results.tables.append(Table("Calls after a history: µs each, measured", rows))
