"""Trains in every mode, and compares the results with stock PyTorch's.

The jobs of a batch first train side by side. Each is then timed while the others
wait, and its losses from then count too.
"""

from __future__ import annotations

import time
from statistics import median
from typing import Any

from .. import pool_log
from ..findings import (
    FAILED,
    NOT_JUDGED,
    NOT_REACHED,
    PASSED,
    SKIPPED,
    Findings,
    Unavailable,
)
from ..job import Job
from ..machine import Machine, in_batches
from ..modes import (
    DEFAULTS,
    EXPANDABLE,
    FRAMEWORK_MODES,
    GROWTH_MODES,
    PAGED,
    SLEEPING,
    SPILLING,
    STOCK,
    Mode,
    capped,
)

STOCK_AGAIN = STOCK.plus("again")
# Its later steps run beside absent pages, where a stray read is a fault.
GIVING_BACK = PAGED.plus("giving back between epochs", POOL_RECLAIM_MS=500)
MODES = [
    *(STOCK, STOCK_AGAIN, EXPANDABLE, DEFAULTS),
    *(GIVING_BACK, SLEEPING),
    *(
        capped(growth, framework)
        for framework in FRAMEWORK_MODES
        for growth in ("", *GROWTH_MODES)
        # The defaults have that pair.
        if (growth, framework) != ("", "auto")
    ),
    # It is slow on a card, and must not use up the others' time.
    SPILLING,
]
# Over POOL_IDLE_MS, so that the idle pass runs between a job's steps.
REST_S = 1.5
TURNS_S = 90


def difference(found: dict[str, Any], wanted: dict[str, Any]) -> str:
    """Of two results of jobs/models.py. Empty if they are equal bit for bit."""
    if "error" in found:
        return f"it failed\n{found['error']}"
    for step, (ours, theirs) in enumerate(zip(found["losses"], wanted["losses"]), 1):
        if ours != theirs:
            return f"at step {step} the loss is {ours}, and not {theirs}"
    return "" if found == wanted else "the weights or the number of steps differ"


class Comparison:
    """Judges each job by the two runs of stock PyTorch, which must come first."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.stock: dict[str, dict[str, Any]] = {}  # By model.
        self.repeatable: list[str] = []

    def add_stock(self, results: dict[str, dict[str, Any]]) -> None:
        for model, result in results.items():
            if "error" in result:
                why = f"it fails without vrampool\n{result['error']}"
                self.findings.check(model, SKIPPED, why)
            else:
                self.stock[model] = result

    def add_stock_again(self, results: dict[str, dict[str, Any]]) -> None:
        for model, wanted in self.stock.items():
            name = f"{model}: stock PyTorch repeats itself"
            doubt = difference(results[model], wanted)
            if {"nan", "inf", "-inf"} & set(wanted["losses"]):
                doubt = "its losses are not finite"
            if doubt:
                why = f"this model cannot judge vrampool, since {doubt}"
                self.findings.computed(name, NOT_JUDGED, why)
            else:
                self.repeatable.append(model)
                self.findings.computed(name, PASSED, f"{len(wanted['losses'])} steps")

    def errors(self, results: dict[str, dict[str, Any]]) -> str:
        return "\n".join(
            f"{model} failed\n{results[model]['error']}"
            for model in self.stock
            if "error" in results[model]
        )

    def judge(self, label: str, results: dict[str, dict[str, Any]]) -> None:
        name = f"{label}: losses and weights equal stock's"
        differences = [
            f"{model}: {text}"
            for model in self.repeatable
            if (text := difference(results[model], self.stock[model]))
        ]
        if not self.repeatable:
            self.findings.computed(name, NOT_JUDGED, "stock does not repeat itself")
        elif differences:
            self.findings.computed(name, FAILED, "; ".join(differences))
        else:
            self.findings.computed(name, PASSED, ", ".join(self.repeatable))


def take_turns(jobs: list[Job], left_s: float) -> None:
    # A job that hangs must leave the others time for their turns.
    warm_by_s = time.monotonic() + max(left_s - TURNS_S, left_s / 2)
    for job in jobs:
        job.wait_for("is_warm", warm_by_s)
    time.sleep(REST_S)
    for job in jobs:
        job.resume()
        job.wait_for("results")
    for job in jobs:
        job.resume()


def judge_effect(mode: Mode, job: Job, findings: Findings) -> None:
    """Equal losses say nothing of a mode that has moved no memory."""
    assert job.summary
    if mode is GIVING_BACK:
        what = "its cache went back"
        size_bytes = sum(f["reclaimed_bytes"] for f in job.summary["frameworks"])
    elif mode is SLEEPING:
        what = "it slept"
        size_bytes = sum(r["moved_bytes"] for r in job.log if r["type"] == "wake")
    elif mode is SPILLING:
        what = "it spilled"
        size_bytes = job.summary["peak_spilled_bytes"]
    else:
        return
    findings.check(
        f"{mode.name}: {what}",
        PASSED if size_bytes else NOT_JUDGED,
        f"{pool_log.mebibytes(size_bytes)} MiB",
    )


def judge(mode: Mode, job: Job, comparison: Comparison) -> None:
    findings = comparison.findings
    if mode in (STOCK, STOCK_AGAIN):
        name = f"{mode.name}: it trains"
        if job.status is None:
            findings.check(name, FAILED, job.failure)
        if job.failure:
            raise Unavailable(f"the training fails without vrampool: {job.failure}")
        add = comparison.add_stock if mode is STOCK else comparison.add_stock_again
        add(job.said["results"])
    elif mode.has_pool:
        failure = job.failure or comparison.errors(job.said["results"])
        failure = failure or pool_log.problem(job, mode)
        detail = failure or pool_log.warnings(job)
        findings.expect(f"{mode.name}: it trains", not failure, detail)
        if not failure:
            comparison.judge(mode.name, job.said["results"])
            judge_effect(mode, job, findings)
    elif job.failure:
        findings.check(mode.name, SKIPPED, f"it fails without vrampool: {job.failure}")


def run(machine: Machine, findings: Findings) -> None:
    python = machine.python_with("torch")
    comparison = Comparison(findings)
    rows = [["Mode", "Step, ms", "Over stock's", "PyTorch's peak held, MiB"]]
    rows[0] += pool_log.HEADER[:3]
    steps_s: list[float] = []
    batch_s = 0.0
    for batch in in_batches(MODES, machine.jobs_at_once()):
        left_s = machine.left_s
        if left_s < 2 * batch_s:
            for mode in batch:
                findings.check(mode.name, NOT_REACHED, "--deadline gives more time")
            continue
        jobs = [machine.start_python(mode, python, "torch_train.py") for mode in batch]
        take_turns(jobs, left_s)
        batch_s = left_s - machine.left_s
        for mode, job in zip(batch, jobs):
            said = job.finish().said
            findings.data(mode.name, said)
            judge(mode, job, comparison)
            if job.failure:
                continue
            steps_s.append(median(said["step_seconds"]))
            figures = [
                f"{1000 * steps_s[-1]:.2f}",
                f"{steps_s[-1] / steps_s[0] - 1:+.1%}",
                pool_log.mebibytes(said["peak_held_bytes"]),
            ]
            rows.append([mode.name, *figures, *pool_log.cells(job)[:3]])
            findings.table("The language model's step, one job at a time", rows)
