"""Takes a paged cache through a capture, idling and new growth, and times that."""

from __future__ import annotations

from .. import pool_log
from ..findings import FAILED, PASSED, Findings
from ..machine import Machine
from ..modes import PAGED
from ..pool_log import mebibytes


def run(machine: Machine, findings: Findings) -> None:
    python = machine.python_with("torch")
    # This skips the part if the card has no room for the job.
    machine.jobs_at_once()
    job = machine.start_python(PAGED, python, "torch_paging.py").finish()
    said = job.said
    findings.data(PAGED.name, said)
    failure = job.failure or pool_log.problem(job, PAGED)
    findings.expect(
        "the driver gets an idle job's cache back, and tensors keep their data",
        not failure,
        failure or pool_log.warnings(job),
    )
    if failure or not job.summary:
        return
    moved_bytes = job.summary["moved_bytes"]
    findings.expect(
        "a capture under a tight cap gets pages from the cache",
        moved_bytes > 0,
        f"{mebibytes(moved_bytes)} MiB moved",
    )
    for what, holds in said["computed"].items():
        findings.computed(what, PASSED if holds else FAILED)

    first_s, last_s = said["first_back_seconds"], said["last_back_seconds"]
    steps = [
        ("Idle, until the first page goes back", "", first_s),
        (
            "From then to the last",
            mebibytes(said["given_back_bytes"]),
            last_s - first_s,
        ),
        ("Growing again", mebibytes(said["regrown_bytes"]), said["regrow_seconds"]),
    ]
    rows = [[what, size, f"{seconds:.3f}"] for what, size, seconds in steps]
    findings.table("Giving the cache back", [["Step", "MiB", "Seconds"], *rows])
