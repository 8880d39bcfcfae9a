"""The rows that only vrampool has: taking a floor, and an idle pass's delay."""

from __future__ import annotations

import math
from dataclasses import replace

from launcher import COSTS, COSTS_LEGEND, GIB, POOL, POOL_DEFAULT, ROOMY_CARD, Launcher
from results import Results, Table

FLOOR_BYTES = 72 * GIB
MOST_FLOOR_S = 0.5
MOST_DELAY_MS = 1

# Each allocation stops the pass, so a short idle time lets it go on sooner.
SOON = {"POOL_IDLE_MS": "2"}
IDLE_CASES = (
    replace(POOL, label="vmm", settings={**POOL.settings, **SOON}),
    # The workload holds 4 GiB. A pass releases down to the small floor, and has
    # only moves to make within the large one, which may have larger handles.
    *(
        replace(
            POOL,
            label=f"vmm, {gib} GiB floor",
            settings={**POOL.settings, **SOON, "POOL_FLOOR": f"{gib}G"},
        )
        for gib in (3, FLOOR_BYTES // GIB)
    ),
    replace(POOL_DEFAULT, label="driver", settings=SOON),
)


def floor(launcher: Launcher, results: Results) -> None:
    contender = replace(POOL_DEFAULT, settings={"POOL_FLOOR": str(FLOOR_BYTES)})
    if not launcher.available(ROOMY_CARD, contender):
        return
    cards = [replace(ROOMY_CARD, costs=costs) for costs in COSTS]
    runs = [launcher.figures("floor", contender, card, FLOOR_BYTES) for card in cards]
    seconds = [run["modelled_ns"] / 1e9 if run["fits"] else math.inf for run in runs]
    times = " / ".join(f"{each:.2f} s" for each in seconds)
    calls = max(run["memory_calls"] for run in runs)
    results.judge(
        f"Modelled time to take a {FLOOR_BYTES // GIB} GiB floor, {COSTS_LEGEND}",
        f"{times}, in {calls:.0f} memory calls"
        if all(map(math.isfinite, seconds))
        else "never took it all",
        f"under {MOST_FLOOR_S} s",
        max(seconds) < MOST_FLOOR_S,
    )


def idle(launcher: Launcher, results: Results) -> None:
    cases = launcher.available(ROOMY_CARD, *IDLE_CASES)
    if not cases:
        return
    models = [f"{costs.capitalize()} costs" for costs in COSTS]
    rows = [["Backing", *models, "Allocations that met a pass"]]
    delays_ms = []
    saw_passes = False
    for case in cases:
        runs = [
            launcher.figures("idle", case, replace(ROOMY_CARD, costs=costs))
            for costs in COSTS
        ]
        longest = [run["longest_delay_ns"] / 1e6 for run in runs]
        probes = min(run["probes"] for run in runs)
        rows.append([case.label, *(f"{ms:.2f}" for ms in longest), f"{probes:.0f}"])
        delays_ms += longest
        saw_passes |= probes > 0
    results.tables.append(
        Table("Longest delay of an allocation by an idle pass: modelled ms", rows)
    )
    is_met = max(delays_ms) < MOST_DELAY_MS
    results.judge(
        "Longest modelled delay by an idle pass",
        f"{max(delays_ms):.2f} ms",
        f"under {MOST_DELAY_MS} ms",
        # If no pass ran at all, nothing was shown.
        None if is_met and not saw_passes else is_met,
    )
