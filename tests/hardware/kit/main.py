"""Looks at the machine, and has the runner start this command for each part."""

from __future__ import annotations

import argparse
import os
import pickle
import platform
import resource
import shutil
import signal
import sys
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path

from . import arguments as command_line
from . import runner
from .findings import SKIPPED, Findings, Unavailable
from .machine import Machine
from .parts import PARTS
from .report import PartResult, Report

PART_FLAG = "--run-part"
CARD_LIMIT_S = 60
# A part ends a job that hangs this long before its own limit, to say where it hung.
REPORTING_S = 4

BAD_SETTING_STATUS = 78
NO_CARD_STATUS = 69
SYSTEM_STATUS = 71
OUTCOME_STATUSES = {"no part failed": 0, "failed": 70, "incomplete": 75}


def say(text: str) -> None:
    print(f"hardware: {text}", file=sys.stderr)


def run_part(name: str, machine_path: str, findings_path: str, limit_s: str) -> None:
    machine: Machine = pickle.loads(Path(machine_path).read_bytes())
    machine.deadline_s = time.monotonic() + float(limit_s) - REPORTING_S
    findings = Findings(Path(findings_path), machine.is_simulated)
    try:
        PARTS[name].run(machine, findings)
    except Unavailable as lack:
        findings.check(name, SKIPPED, str(lack))


def new_report(machine: Machine, names: list[str]) -> Report:
    basis = f"measured on {machine.card['name']}"
    about = {
        "version": (machine.kit / "VERSION").read_text().strip(),
        "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        **machine.card,
        "cpus": len(os.sched_getaffinity(0)),
        "system": platform.platform(),
    }
    parts = [PartResult(name, PARTS[name].subject) for name in names]
    return Report("simulated" if machine.is_simulated else basis, about, parts)


def run(kit: Path, arguments: argparse.Namespace, scratch: Path) -> int:
    start_s = time.monotonic()
    pythons = {name: getattr(arguments, name) for name in command_line.FRAMEWORKS}
    machine = Machine(kit, scratch, arguments.simulate, pythons, start_s + CARD_LIMIT_S)
    look = machine.look_at_card()
    if look.status == BAD_SETTING_STATUS:
        say(look.output.strip())
        return BAD_SETTING_STATUS
    if look.failure:
        say(f"there is no usable card; --simulate 24G needs none: {look.failure}")
        return NO_CARD_STATUS

    machine_path = scratch / "machine.pickle"
    machine_path.write_bytes(pickle.dumps(machine))
    names = [name for name in PARTS if name in arguments.only]
    stretch = max(1, arguments.deadline / command_line.DEADLINE_S)
    tasks = [
        runner.Task(
            [sys.executable, str(kit / "hardware"), PART_FLAG, name, str(machine_path)],
            PARTS[name].limit_s * stretch,
        )
        for name in names
    ]
    report = new_report(machine, names)
    arguments.out.mkdir(parents=True, exist_ok=True)
    runner.run(report, tasks, start_s + arguments.deadline, scratch, arguments.out)
    page = arguments.out / "hardware.md"
    say(f"{report.outcome()}; figures are {report.basis}; see {page}")
    return OUTCOME_STATUSES[report.outcome()]


def main(kit: Path) -> int:
    if sys.argv[1:2] == [PART_FLAG]:
        run_part(*sys.argv[2:])
        return 0
    arguments = command_line.parse(list(PARTS))
    if arguments.check_only:
        return 0

    # The parts are outside our process group, so we must live to end them.
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    # The core file of a job with a GPU can take minutes to write.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    scratch = Path(tempfile.mkdtemp(prefix="vrampool-"))
    try:
        return run(kit, arguments, scratch)
    except KeyboardInterrupt:
        say("interrupted")
        return OUTCOME_STATUSES["incomplete"]
    except OSError as error:
        say(str(error))
        return SYSTEM_STATUS
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
