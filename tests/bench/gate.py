"""The row for what the gate adds to a driver call."""

from __future__ import annotations

from dataclasses import replace

from launcher import NO_POOL, POOL_DEFAULT, ROOMY_CARD, Launcher
from results import Results, Table

MOST_OPEN_NS = 10
# Runs of one program differ by about this much.
MOST_OFF_NS = 1

WAYS = {"lookup_ns": "Looked up", "linked_ns": "Linked", "hook_ns": "With a hook"}
BARE = replace(NO_POOL, allocator="plain")
OFF = replace(POOL_DEFAULT, label="sleep and spill off")
OPEN = replace(POOL_DEFAULT, label="open gate", settings={"POOL_SLEEP": "manual"})


def run(launcher: Launcher, repeats: int, results: Results) -> None:
    cases = launcher.available(ROOMY_CARD, BARE, OFF, OPEN)
    if not cases:
        return
    # They take turns, so that a busy spell does not fall on one alone.
    rounds = [
        [launcher.figures("gate", case, ROOMY_CARD) for case in cases]
        for _ in range(repeats)
    ]
    times = [
        {way: min(run[way] for run in runs) for way in WAYS} for runs in zip(*rounds)
    ]
    rows = [["Case", *WAYS.values()]]
    for case, found in zip(cases, times):
        rows.append([case.label, *(f"{ns:.1f}" for ns in found.values())])
    results.tables.append(Table("A driver call that does nothing: ns, measured", rows))

    bare, off, is_open = times
    # A hook has a cost of its own, with or without the gate.
    without_gate = {**bare, "hook_ns": off["hook_ns"]}
    for what, found, most_ns in [
        ("the open gate", is_open, MOST_OPEN_NS),
        ("the gate with sleep and spill off", off, MOST_OFF_NS),
    ]:
        added_ns = max(found[way] - without_gate[way] for way in WAYS)
        results.judge(
            f"Added to a call by {what}, at most",
            f"{added_ns:.1f} ns",
            f"under {most_ns} ns",
            added_ns < most_ns,
        )
