"""Runs `vrampool doctor` under a cap, and keeps its report."""

from __future__ import annotations

import json

from ..findings import FAILED, NOTED, VERDICTS, Findings
from ..machine import Machine
from ..modes import DEFAULTS

# The report needs a file of its own, apart from the messages.
REDIRECT = 'exec "$0" doctor --json >report.json'
COST_FIELDS = ("first_page_ns", "further_page_ns")


def run(machine: Machine, findings: Findings) -> None:
    mode = DEFAULTS.plus(POOL_FRACTION=0.5, LD_LIBRARY_PATH=machine.library_path())
    job = machine.start(mode, "sh", "-c", REDIRECT, machine.command).finish()
    try:
        report = json.loads((job.folder / "report.json").read_text())
    except (OSError, ValueError):
        findings.check("its report", FAILED, job.failure or "it is not JSON")
        return

    findings.data("report", report)
    for check in report["checks"]:
        verdict, detail = check["verdict"], check["detail"] or ""
        if verdict not in VERDICTS:
            verdict, detail = NOTED, f"{verdict}: {detail}"
        findings.check(f"{check['group']}: {check['id']}", verdict, detail)
    if job.failure and not report["counts"]["failed"]:
        findings.check("its status", FAILED, job.failure)

    rows = [
        [name, *(f"{cost[key] / 1000:.2f}" for key in COST_FIELDS)]
        for name, cost in report["costs"].items()
    ]
    header = ["Call", "First 2 MiB", "Each further 2 MiB"]
    findings.table("Latencies in µs", [header, *rows])
