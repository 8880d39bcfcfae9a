"""Runs the benchmark's timed rows for vrampool, cudaMalloc and cudaMallocAsync."""

from __future__ import annotations

import os
from functools import partial

from ..findings import NOT_JUDGED, NOTED, SKIPPED, Findings, Unavailable
from ..machine import Machine

FAMILIES = frozenset(("vrampool", "cuda"))
LEAST_DRIVER_VERSION = 13000


def run(machine: Machine, findings: Findings) -> None:
    # Only a bundle has these beside the kit.
    from host_time import HostRows
    from launcher import BARE_ASYNC, ROOMY_CARD, Card, Launcher
    from results import Results

    if machine.card["driver_version"] < LEAST_DRIVER_VERSION:
        raise Unavailable("its programs need a driver of CUDA 13")
    os.environ.update(
        LD_LIBRARY_PATH=machine.library_path(), TMPDIR=str(machine.scratch)
    )
    launcher = Launcher(machine.command.parent, FAMILIES)
    results = Results([])
    card = ROOMY_CARD if machine.is_simulated else Card()
    rows = HostRows(launcher, card, 1, results)
    # Bare cudaMalloc could take over a minute on the threads' many rounds.
    for measure in partial(rows.threads, [BARE_ASYNC]), rows.pairs:
        measure()
        for table in results.tables:
            findings.table(f"Host time. {table.title}", table.rows)

    # A missed target is no fault of the machine's.
    for what, found, target, verdict in results.targets:
        detail = f"{found}; the target is {target}: {verdict}"
        findings.check(what, NOT_JUDGED if verdict == NOT_JUDGED else NOTED, detail)
    for label, why in launcher.skipped.items():
        findings.check(label, SKIPPED, why)
