"""Runs parts in turn, each in a process group with a time limit."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .findings import FAILED, NOT_REACHED, VERDICTS, read_lines
from .processes import describe_status, with_output
from .report import CUT_SHORT, RUNNING, PartResult, Report

# A process that is stuck in the driver may outlast SIGKILL.
KILL_WAIT_S = 3


@dataclass(frozen=True)
class Task:
    """The command gets two more arguments: its findings' file, and its seconds."""

    command: Sequence[str]
    limit_s: float


def run_group(command: Sequence[str], limit_s: float, output: Path) -> int | None:
    """Gives the status, or None at the limit. Nothing in the group is left."""
    with output.open("wb") as file:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            preexec_fn=os.setpgrp,
        )
    try:
        return process.wait(limit_s)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(KILL_WAIT_S)


def collect(result: PartResult, path: Path, basis: str) -> None:
    tables = {}
    for finding in read_lines(path):
        kind = finding.pop("type")
        if kind == "check":
            result.checks.append(finding)
        elif kind == "table":
            tables[finding["title"]] = {**finding, "basis": basis}
        else:
            result.data[finding["name"]] = finding["value"]
    result.tables = list(tables.values())


def run_part(
    result: PartResult, task: Task, left_s: float, scratch: Path, basis: str
) -> None:
    findings = scratch / f"{result.name}.jsonl"
    output = scratch / f"{result.name}.txt"
    limit_s = min(task.limit_s, left_s)
    start_s = time.monotonic()
    result.status, result.reason = CUT_SHORT, "The run was interrupted."
    try:
        command = [*task.command, str(findings), str(task.limit_s)]
        status = run_group(command, limit_s, output)
    finally:
        result.seconds = round(time.monotonic() - start_s, 1)
        collect(result, findings, basis)

    verdicts = {check["verdict"] for check in result.checks}
    is_past_deadline = status is None and limit_s < task.limit_s
    if is_past_deadline or (status == 0 and NOT_REACHED in verdicts):
        result.status = FAILED if FAILED in verdicts else CUT_SHORT
        result.reason = "There was no time for the rest."
    elif status == 0 and verdicts:
        result.status, result.reason = min(verdicts, key=VERDICTS.index), ""
    else:
        if status is None:
            ending = f"was killed at its limit of {limit_s:g} s"
        else:
            ending = describe_status(status) if status else "checked nothing"
        result.status, result.reason = FAILED, with_output(f"It {ending}.", output)


def run(
    report: Report, tasks: Sequence[Task], deadline_s: float, scratch: Path, out: Path
) -> None:
    """Fills the report's parts, one for each task, by a time of time.monotonic()."""
    for result, task in zip(report.parts, tasks):
        left_s = deadline_s - time.monotonic()
        if left_s > 0:
            result.status = RUNNING
            report.write(out)
            try:
                run_part(result, task, left_s, scratch, report.basis)
            finally:
                report.write(out)
        else:
            result.reason = "The whole run had reached its deadline."
            report.write(out)
        line = f"{result.name:14}{result.status:12}{result.seconds:4.0f} s"
        print(f"{line}  {result.counts()}".rstrip(), flush=True)
