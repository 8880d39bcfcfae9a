"""The machine under test: its card and programs, and starting jobs on it."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from .findings import Unavailable
from .job import Job
from .modes import CAP_BYTES, GIB, STOCK, Mode

Item = TypeVar("Item")

# The caller's own settings would change what is being compared.
CALLERS_SETTINGS = (
    *("POOL_", "GROWTH_MODE", "VRAMPOOL_RUN", "SIMGPU_", "LD_PRELOAD"),
    *("PYTORCH_", "XLA_PYTHON_", "XLA_CLIENT_", "CUPY_GPU_", "CUDA_LAUNCH_BLOCKING"),
)
COMMON_SETTINGS = {
    "PYTHONFAULTHANDLER": "1",
    "PYTHONUNBUFFERED": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    # cuBLAS repeats its results only with a fixed workspace.
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
}
FOLDER_SETTINGS = (
    *("TMPDIR", "POOL_STATE_DIR"),
    *("TRITON_HOME", "TORCHINDUCTOR_CACHE_DIR", "CUPY_CACHE_DIR"),
)
MOST_JOBS_AT_ONCE = 8
# A job with no cap, or one whose context is not charged, takes a little more.
JOB_BYTES = CAP_BYTES + GIB


@dataclass
class Machine:
    kit: Path
    scratch: Path
    simulate: str | None  # The sizes of the cards.
    pythons: dict[str, str]  # By the module that each is for.
    deadline_s: float  # For its jobs, as a time of time.monotonic().
    card: dict[str, Any] = field(default_factory=dict)  # From jobs/card.py.

    @property
    def command(self) -> Path:
        return self.kit / "build" / "vrampool"

    @property
    def is_simulated(self) -> bool:
        return bool(self.card["simulated"])

    @property
    def left_s(self) -> float:
        return self.deadline_s - time.monotonic()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="", dir=self.scratch))

    def start_plain(self, *command: object, **settings: str) -> Job:
        """Starts a program with neither the pool nor the simulator."""
        folder = self.new_folder()
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(CALLERS_SETTINGS)
        }
        environment.update(COMMON_SETTINGS)
        environment.update(dict.fromkeys(FOLDER_SETTINGS, str(folder)))
        return Job(command, {**environment, **settings}, folder, self.deadline_s)

    def start(self, mode: Mode, *command: object) -> Job:
        flags = ["--simulate", self.simulate] if self.simulate else []
        flags += [] if mode.has_pool else ["--no-pool"]
        return self.start_plain(
            self.command, "run", *flags, "--", *command, **mode.settings
        )

    def start_python(
        self, mode: Mode, python: str, job: str, *arguments: object
    ) -> Job:
        return self.start(mode, python, self.kit / "jobs" / job, *arguments)

    def look_at_card(self) -> Job:
        job = self.start_python(STOCK, sys.executable, "card.py").finish()
        self.card = job.said
        return job

    def python_with(self, module: str) -> str:
        python = self.pythons[module]
        script = f"import importlib.util as u; exit(not u.find_spec({module!r}))"
        if self.start_plain(python, "-c", script).finish().failure:
            raise Unavailable(f"{python} has no {module}; name one with --{module}")
        return python

    def library_path(self) -> str:
        """For programs in C. The frameworks bring their own libraries."""
        nvcc = find_nvcc()
        toolkit = Path(nvcc).resolve().parents[1] / "lib64" if nvcc else None
        folders = [os.environ.get("LD_LIBRARY_PATH"), toolkit, self.kit / "cudart"]
        return ":".join(str(folder) for folder in folders if folder)

    def jobs_at_once(self, processes_each: int = 1) -> int:
        """How many jobs of a framework the CPUs and the card have room for."""
        free_bytes: int = self.card["free_bytes"]
        room = free_bytes // (processes_each * JOB_BYTES)
        if room == 0:
            raise Unavailable(
                f"it needs {processes_each * JOB_BYTES // GIB} GiB free on the card, "
                f"which has {free_bytes / GIB:.1f}"
            )
        return min(room, len(os.sched_getaffinity(0)), MOST_JOBS_AT_ONCE)


def find_nvcc() -> str | None:
    toolkit = os.environ.get("CUDA_HOME") or "/usr/local/cuda"
    return shutil.which("nvcc") or shutil.which(f"{toolkit}/bin/nvcc")


def in_parallel(
    function: Callable[[Item], None], items: Iterable[Item], count: int
) -> None:
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(function, items))


def in_batches(items: Sequence[Item], count: int) -> list[Sequence[Item]]:
    return [items[start : start + count] for start in range(0, len(items), count)]
