"""Runs tests/gpu/job.cu with the static and the shared runtime, on each backing."""

from __future__ import annotations

from .. import toolkit
from ..findings import PASSED, SKIPPED, Findings
from ..machine import Machine, in_parallel
from ..modes import Mode

RUNTIMES = ("static", "shared")
MODES = (
    Mode("driver backing", {"POOL_BACKING": "driver"}),
    Mode("vmm backing", {"POOL_BACKING": "vmm"}),
    Mode("vmm backing, deferred", {"POOL_BACKING": "vmm", "POOL_FREE": "deferred"}),
)
NO_CARD_STATUS = 69


def run(machine: Machine, findings: Findings) -> None:
    programs = {}

    def build(runtime: str) -> None:
        programs[runtime] = toolkit.build(machine, "job.cu", "-cudart", runtime)

    in_parallel(build, RUNTIMES, len(RUNTIMES))
    flags = ["--ignore-values"] if machine.is_simulated else []
    cap = {"POOL_LIMIT": "256M", "POOL_OVERHEAD": 0}
    for runtime in RUNTIMES:
        found = Mode(runtime).plus(LD_LIBRARY_PATH=machine.library_path())
        command = [programs[runtime], *flags]
        bare = machine.start(found.without_pool(), *command).finish()
        if bare.status == NO_CARD_STATUS:
            why = "without vrampool too, this runtime cannot start on this driver"
            findings.check(f"{runtime} runtime", SKIPPED, why)
            continue
        for mode in MODES:
            name = f"{runtime} runtime, {mode.name}"
            job = machine.start(mode.plus("", **found.settings, **cap), *command)
            failure = job.finish().failure
            findings.expect(f"{name}: its checks hold", not failure, failure)
            if not failure:
                findings.computed(f"{name}: a late kernel spoils no block", PASSED)
