"""Finds the smallest cap under which each allocator can train the language model.

The cap stands for the card, less its context. For stock PyTorch and for
expandable segments, vrampool only refuses, and pools nothing.
"""

from __future__ import annotations

from typing import Any

from ..findings import FAILED, NOT_JUDGED, PASSED, Findings
from ..machine import Machine, in_parallel
from ..modes import CAP_BYTES, EXPANDABLE, Mode
from ..pool_log import mebibytes, moved_bytes_by_cap
from .training import difference

CAP_ONLY = {"POOL_BACKING": "none", "POOL_FRAMEWORK": "ignore"}
STOCK = Mode("stock", CAP_ONLY)
PAGED = Mode("vrampool, elastic", {"GROWTH_MODE": "elastic"})
MODES = (
    STOCK,
    PAGED,
    Mode(EXPANDABLE.name, {**CAP_ONLY, **EXPANDABLE.settings}),
    Mode("vrampool, takeover", {"POOL_FRAMEWORK": "takeover"}),
)
HEADER = ["Allocator", "Peak live, MiB", "Smallest, MiB", "Over live", "Tries"]


def judge_losses(findings: Findings, name: str, fits: list[dict[str, Any]]) -> None:
    """The first two fits are under one roomy cap."""
    roomy, again, *tight = fits
    if difference(again["result"], roomy["result"]) or not tight:
        why = "two roomy runs differ" if tight else "no tighter cap fits"
        findings.computed(name, NOT_JUDGED, why)
        return
    differences = [
        f"under {mebibytes(fit['cap_bytes'])} MiB, {text}"
        for fit in tight
        if (text := difference(fit["result"], roomy["result"]))
    ]
    findings.computed(name, FAILED if differences else PASSED, "; ".join(differences))


def judge_moves(
    findings: Findings, fits: list[dict[str, Any]], stock_fits: list[dict[str, Any]]
) -> None:
    """Compares paged runs that moved pages with stock's first two, which are roomy."""
    name = f"{PAGED.name}: training on moved pages gives stock's losses and weights"
    moved = [fit for fit in fits if fit["moved_bytes"]]
    if not moved:
        findings.check(name, NOT_JUDGED, "no run that fits moved a page")
        return
    most = mebibytes(max(fit["moved_bytes"] for fit in moved))
    findings.check(
        f"{PAGED.name}: it trains on moved pages", PASSED, f"up to {most} MiB"
    )
    judge_losses(findings, name, [*stock_fits[:2], *moved])


def run(machine: Machine, findings: Findings) -> None:
    python = machine.python_with("torch")
    rows: dict[str, list[str]] = {}
    fits_by_mode: dict[str, list[dict[str, Any]]] = {}

    def search(mode: Mode) -> None:
        job = machine.start_python(
            mode.plus(POOL_OVERHEAD=0), python, "torch_search.py", CAP_BYTES
        ).finish()
        tries = job.said.get("tries", [])
        moved_bytes = moved_bytes_by_cap(job)
        for each in tries:
            each["moved_bytes"] = moved_bytes.get(each["cap_bytes"], 0)
        findings.data(mode.name, tries)
        findings.expect(f"{mode.name}: the search ends", not job.failure, job.failure)
        fits = [each for each in tries if each["fits"]]
        if len(fits) < 2:
            return
        fits_by_mode[mode.name] = fits
        name = f"{mode.name}: tight caps leave the losses and weights as they are"
        judge_losses(findings, name, fits)

        live_bytes = fits[0]["peak_live_bytes"]
        smallest_bytes = min(fit["cap_bytes"] for fit in fits)
        bound = "at most " if job.failure else ""
        rows[mode.name] = [
            *(mode.name, mebibytes(live_bytes), bound + mebibytes(smallest_bytes)),
            *(f"{bound}{smallest_bytes / live_bytes - 1:.2%}", str(len(tries))),
        ]
        done = [rows[each.name] for each in MODES if each.name in rows]
        findings.table("Smallest card, less its context", [HEADER, *done])

    in_parallel(search, MODES, machine.jobs_at_once())
    if {STOCK.name, PAGED.name} <= fits_by_mode.keys():
        judge_moves(findings, fits_by_mode[PAGED.name], fits_by_mode[STOCK.name])
