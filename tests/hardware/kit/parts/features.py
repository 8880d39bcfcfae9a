"""Runs one feature of a framework under a cap, in the modes that support it."""

from __future__ import annotations

from collections.abc import Sequence

from .. import pool_log
from ..findings import FAILED, PASSED, SKIPPED, Findings
from ..job import Job
from ..machine import Machine, in_parallel
from ..modes import EXPANDABLE, PAGED, Mode, capped

FLOOR = capped("fixed")
TAKEOVER = capped(framework="takeover")


def run_in_modes(
    machine: Machine,
    findings: Findings,
    module: str,
    script: str,
    modes: Sequence[Mode],
    processes_each: int = 1,
) -> None:
    python = machine.python_with(module)
    rows: dict[str, list[str]] = {}

    def attempt(mode: Mode) -> Job:
        return machine.start_python(mode, python, script).finish()

    def is_wrong(job: Job) -> bool:
        return not machine.is_simulated and not all(job.said["computed"].values())

    def run(mode: Mode) -> None:
        job = attempt(mode)
        name = f"{mode.name}: it runs within the cap"
        if job.status is not None and (job.failure or is_wrong(job)):
            bare = attempt(mode.without_pool())
            if bare.status is not None and (bare.failure or is_wrong(bare)):
                why = bare.failure or f"it computes {bare.said['computed']}"
                findings.check(name, SKIPPED, f"it fails without vrampool too: {why}")
                return
        failure = job.failure or pool_log.problem(job, mode)
        findings.expect(name, not failure, failure or pool_log.warnings(job))
        for what, holds in job.said.get("computed", {}).items():
            findings.computed(f"{mode.name}: {what}", PASSED if holds else FAILED)
        findings.data(mode.name, job.said)
        rows[mode.name] = [mode.name, *pool_log.cells(job)]
        done = [rows[each.name] for each in modes if each.name in rows]
        findings.table("What the pool saw", [["Mode", *pool_log.HEADER], *done])

    in_parallel(run, modes, machine.jobs_at_once(processes_each))


def graphs(machine: Machine, findings: Findings) -> None:
    expandable = capped().plus(EXPANDABLE.name, **EXPANDABLE.settings)
    modes = [capped(), PAGED, FLOOR, TAKEOVER, expandable]
    # Idle passes then fall inside the capture, and between the replays.
    eager = [mode.plus(POOL_IDLE_MS=10, POOL_RECLAIM_MS=0) for mode in modes]
    run_in_modes(machine, findings, "torch", "torch_graphs.py", eager)


def compiled(machine: Machine, findings: Findings) -> None:
    modes = [capped(), PAGED, FLOOR, TAKEOVER]
    run_in_modes(machine, findings, "torch", "torch_compile.py", modes)


def ipc(machine: Machine, findings: Findings) -> None:
    plain_reader = capped().plus("reader without the pool", KIT_PLAIN_READER=1)
    modes = [plain_reader, PAGED, FLOOR]
    run_in_modes(machine, findings, "torch", "torch_ipc.py", modes, processes_each=2)


def nccl(machine: Machine, findings: Findings) -> None:
    # NCCL takes its buffers from cuMemCreate, unless it is told not to.
    by_malloc = FLOOR.plus("buffers from cudaMalloc", NCCL_CUMEM_ENABLE=0)
    modes = [capped(), PAGED, by_malloc, TAKEOVER]
    run_in_modes(machine, findings, "torch", "torch_nccl.py", modes)


def cupy(machine: Machine, findings: Findings) -> None:
    run_in_modes(machine, findings, "cupy", "cupy_cap.py", [capped(), FLOOR])


def jax(machine: Machine, findings: Findings) -> None:
    modes = [capped(), capped("auto_growth"), FLOOR, TAKEOVER]
    # XLA waits for callbacks, which a lazy simulated stream runs only when asked.
    prompt = [mode.plus(SIMGPU_PACE="background") for mode in modes]
    run_in_modes(machine, findings, "jax", "jax_cap.py", prompt)
