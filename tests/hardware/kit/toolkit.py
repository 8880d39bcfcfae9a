"""Builds the programs of tests/gpu with the machine's own nvcc."""

from __future__ import annotations

from pathlib import Path

from .findings import Unavailable
from .machine import Machine, find_nvcc


def build(machine: Machine, source: str, *flags: str) -> Path:
    nvcc = find_nvcc()
    if not nvcc:
        raise Unavailable("there is no nvcc on the PATH or in CUDA_HOME")
    architecture = "sm_" + machine.card["compute_capability"].replace(".", "")
    path = machine.kit / "gpu" / source
    job = machine.start_plain(nvcc, "-arch", architecture, "-o", "a.out", path, *flags)
    if job.finish().failure:
        raise Unavailable(f"{nvcc} cannot build {source}: {job.failure}")
    return job.folder / "a.out"
