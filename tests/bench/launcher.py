"""Runs one workload with one allocator on one card."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

# The caller's own settings would change what is being compared.
SETTING_PREFIXES = ("POOL_", "GROWTH_MODE", "SIMGPU_", "PYTORCH_", "LD_PRELOAD")
PATIENCE_S = 300


class ProgramError(Exception):
    """A workload failed, other than by running out of memory."""


@dataclass(frozen=True)
class Contender:
    family: str  # What --only selects it by.
    label: str
    allocator: str  # Its file in allocators/.
    settings: Mapping[str, str] = field(default_factory=dict)
    needs_hardware: bool = False
    is_baseline: bool = False  # One of vrampool's programs, run without it.

    @property
    def has_pool(self) -> bool:
        return self.family in (POOL.family, PAGED.family) and not self.is_baseline

    @property
    def pages(self) -> str:
        """Tells vrampool's targets apart."""
        return f"{self.settings.get('POOL_VMM_PAGE', '2 MiB')} pages"


VMM = {"POOL_BACKING": "vmm"}
DEFERRED = {"POOL_FREE": "deferred"}
LARGE_VIEW = {"BENCH_LARGE_VIEW": "1"}

POOL = Contender("vrampool", "vrampool", "ordered", VMM)
POOL_AUTO = Contender(
    "vrampool", "vrampool, auto pages", "ordered", {**VMM, "POOL_VMM_PAGE": "auto"}
)
POOL_VIEWED = Contender(
    "vrampool", "vrampool, with a large view", "ordered", {**VMM, **LARGE_VIEW}
)
POOL_DEFERRED = Contender(
    "vrampool", "vrampool, cudaMalloc, deferred", "plain", {**VMM, **DEFERRED}
)
POOL_DEFAULT = Contender("vrampool", "vrampool, cudaMalloc, defaults", "plain")
POOL_COUNTING = Contender("vrampool", "vrampool, defaults", "ordered")
NO_POOL = Contender("vrampool", "no vrampool", "ordered", is_baseline=True)
PAGED = Contender("paged", "paged PyTorch", "torch", {"GROWTH_MODE": "elastic"})
TORCH = Contender("torch", "PyTorch", "torch")
EXPANDABLE = Contender(
    "expandable",
    "expandable_segments",
    "torch",
    {"PYTORCH_ALLOC_CONF": "expandable_segments:True"},
)
CUB = Contender("cub", "CUB", "cub")
RMM = Contender("rmm", "RMM", "rmm")
BARE = Contender("cuda", "cudaMalloc", "plain", needs_hardware=True)
BARE_ASYNC = Contender("cuda", "cudaMallocAsync", "ordered", needs_hardware=True)
CONTROL = Contender("control", "no allocator (control)", "empty")
LOOKUP = Contender("control", "one hash lookup (control)", "lookup")

POOLS = (POOL, POOL_AUTO)
PEERS = (TORCH, EXPANDABLE, CUB, RMM, BARE, BARE_ASYNC)
FAMILIES = tuple(dict.fromkeys(each.family for each in (POOL, PAGED, *PEERS)))


@dataclass(frozen=True)
class Card:
    simulated_bytes: int = 0  # 0 is the real card.
    costs: str = "low"


ROOMY_CARD = Card(80 * GIB)
COSTS = ("low", "high", "measured")
COSTS_LEGEND = " / ".join(COSTS) + " costs"


@dataclass
class Launcher:
    build: Path
    families: frozenset[str]
    # Why each contender that could not run was left out.
    skipped: dict[str, str] = field(default_factory=dict)

    def output(
        self, workload: str, contender: Contender, card: Card, *arguments: object
    ) -> str:
        command = [str(self.build / "vrampool"), "run"]
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(SETTING_PREFIXES)
        }
        environment.update(contender.settings)
        if card.simulated_bytes:
            command += ["--simulate", str(card.simulated_bytes)]
            environment["SIMGPU_COSTS"] = card.costs
        if not contender.has_pool:
            command.append("--no-pool")
        program = f"{workload}-{contender.allocator}"
        command += ["--", str(self.build / "bench" / program), *map(str, arguments)]
        try:
            result = subprocess.run(
                command,
                env=environment,
                capture_output=True,
                text=True,
                timeout=PATIENCE_S,
            )
        except subprocess.TimeoutExpired as error:
            raise ProgramError(f"{program} ran for over {PATIENCE_S} s") from error
        if result.returncode != 0:
            raise ProgramError(
                f"{program} ended with status {result.returncode}: "
                + result.stderr.strip()
            )
        return result.stdout

    def figures(
        self, workload: str, contender: Contender, card: Card, *arguments: object
    ) -> dict[str, float]:
        answer: dict[str, float] = json.loads(
            self.output(workload, contender, card, *arguments)
        )
        return answer

    def real_card_name(self) -> str | None:
        try:
            return self.output("card", CONTROL, Card()).strip()
        except ProgramError:
            return None

    def available(self, card: Card, *contenders: Contender) -> list[Contender]:
        """Keeps those that were asked for and can run on the card."""
        return [each for each in contenders if self._can_run(each, card)]

    def _can_run(self, contender: Contender, card: Card) -> bool:
        if contender.family == CONTROL.family:
            return True
        if contender.family not in self.families:
            return False
        if contender.needs_hardware and card.simulated_bytes:
            self.skipped[contender.label] = (
                "on the simulated card, it would time the simulator and not a driver"
            )
            return False
        if contender is not RMM:
            return True
        # RMM alone may decline to start. Any other's failure stops the run.
        try:
            self.output("card", contender, card)
        except ProgramError as error:
            where = "simulated" if card.simulated_bytes else "real"
            code = re.search(r"cudaError\w+", str(error))
            cause = code[0] if code else str(error).splitlines()[-1]
            self.skipped[contender.label] = (
                f"it does not start on the {where} card ({cause})"
            )
            return False
        return True
