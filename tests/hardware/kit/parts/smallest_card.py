"""Finds the smallest cap under which each allocator can train the language model.

The cap stands for the card, less its context. For PyTorch's own allocators
vrampool only refuses, and pools nothing.
"""

from __future__ import annotations

from typing import Any

from ..findings import FAILED, NOT_JUDGED, PASSED, Findings
from ..machine import Machine, in_parallel
from ..modes import CAP_BYTES, EXPANDABLE, Mode
from ..pool_log import mebibytes
from .training import difference

CAP_ONLY = {"POOL_BACKING": "none", "POOL_FRAMEWORK": "ignore"}
MODES = (
    Mode("stock", CAP_ONLY),
    Mode(EXPANDABLE.name, {**CAP_ONLY, **EXPANDABLE.settings}),
    Mode("vrampool, takeover", {"POOL_FRAMEWORK": "takeover"}),
)
HEADER = ["Allocator", "Peak live, MiB", "Smallest, MiB", "Over live", "Tries"]


def judge_losses(findings: Findings, label: str, fits: list[dict[str, Any]]) -> None:
    """The first two fits are under one roomy cap."""
    name = f"{label}: tight caps leave the losses and weights as they are"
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


def run(machine: Machine, findings: Findings) -> None:
    python = machine.python_with("torch")
    rows: dict[str, list[str]] = {}

    def search(mode: Mode) -> None:
        job = machine.start_python(
            mode.plus(POOL_OVERHEAD=0), python, "torch_search.py", CAP_BYTES
        ).finish()
        tries = job.said.get("tries", [])
        findings.data(mode.name, tries)
        findings.expect(f"{mode.name}: the search ends", not job.failure, job.failure)
        fits = [each for each in tries if each["fits"]]
        if len(fits) < 2:
            return
        judge_losses(findings, mode.name, fits)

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
