"""Runs each probe of tests/gpu/probes.cu in a process of its own."""

from __future__ import annotations

from .. import toolkit
from ..findings import FAILED, NOTED, SKIPPED, Findings
from ..machine import Machine
from ..modes import STOCK

UNSUPPORTED_STATUS = 69
REFUSED_STATUS = 3


def run(machine: Machine, findings: Findings) -> None:
    program = toolkit.build(machine, "probes.cu", "-O2", "-cudart", "shared", "-lcuda")
    mode = STOCK.plus(LD_LIBRARY_PATH=machine.library_path())
    listing = machine.start(mode, program).finish()
    if listing.failure:
        findings.check("the list of probes", FAILED, listing.failure)
        return

    for probe in listing.output.split():
        job = machine.start(mode, program, probe).finish()
        lines = [line.split("\t") for line in job.output.splitlines()]
        for source, question, answer in (line for line in lines if len(line) == 3):
            add = findings.computed if source == "kernel" else findings.check
            add(f"{probe}: {question}", NOTED, answer)
        if job.status == UNSUPPORTED_STATUS:
            findings.check(probe, SKIPPED, "the card or its driver lacks the feature")
        elif job.status not in (0, REFUSED_STATUS):
            findings.check(probe, FAILED, job.failure)
