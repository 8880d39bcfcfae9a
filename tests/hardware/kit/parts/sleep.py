"""Has each of NVIDIA's libraries wake a sleeping job, and times the moves."""

from __future__ import annotations

from statistics import median

from .. import pool_log
from ..findings import FAILED, PASSED, Findings
from ..machine import Machine
from ..modes import GIB, SLEEPING


def run(machine: Machine, findings: Findings) -> None:
    python = machine.python_with("torch")
    # This skips the part if the card has no room for the job.
    machine.jobs_at_once()
    job = machine.start_python(SLEEPING, python, "torch_sleep.py").finish()
    findings.data(SLEEPING.name, job.said)
    failure = job.failure or pool_log.problem(job, SLEEPING)
    findings.expect(
        "each library's call wakes the job, and tensors keep their data",
        not failure,
        f"{job.said.get('call', 'the start')}: {failure}"
        if failure
        else pool_log.warnings(job),
    )
    if failure:
        return
    for what, holds in job.said["computed"].items():
        findings.computed(what, PASSED if holds else FAILED)

    rows = [["Move", "Count", "Median seconds per GiB"]]
    for kind in ("sleep", "wake"):
        speeds = [
            record["duration_seconds"] / (record["moved_bytes"] / GIB)
            for record in job.log
            if record["type"] == kind and record["moved_bytes"] >= job.said["ballast"]
        ]
        rows.append([kind, str(len(speeds)), f"{median(speeds):.3f}"])
    findings.table("Moving a tensor of random bytes", rows)
