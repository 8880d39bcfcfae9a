"""The parts, most important first. A new one is a function and a row here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..findings import Findings
from ..machine import Machine
from . import (
    bench,
    doctor,
    features,
    nvcc,
    paging,
    probes,
    sleep,
    smallest_card,
    training,
)


@dataclass(frozen=True)
class Part:
    run: Callable[[Machine, Findings], None]
    limit_s: int  # It only ends a hang, so the sum may pass the deadline.
    subject: str


PARTS = {
    "doctor": Part(doctor.run, 70, "`vrampool doctor` checks the driver and the pool."),
    "nvcc": Part(
        nvcc.run, 60, "A program built by nvcc meets the cap and races the pool."
    ),
    "training": Part(
        training.run, 270, "PyTorch trains in every mode, and without vrampool."
    ),
    "smallest-card": Part(
        smallest_card.run, 120, "The language model trains under ever tighter caps."
    ),
    "paging": Part(
        paging.run, 80, "PyTorch's paged cache serves a capture, and goes back at idle."
    ),
    "sleep": Part(sleep.run, 60, "Each of NVIDIA's libraries wakes a sleeping job."),
    "graphs": Part(features.graphs, 50, "PyTorch captures and replays a graph."),
    "compile": Part(features.compiled, 110, "`torch.compile` builds and runs a model."),
    "ipc": Part(features.ipc, 50, "PyTorch shares tensors with another process."),
    "nccl": Part(features.nccl, 50, "NCCL runs collectives with one rank."),
    "cupy": Part(features.cupy, 45, "CuPy computes, and fills its cap."),
    "jax": Part(features.jax, 70, "JAX computes, and fills its cap."),
    "probes": Part(
        probes.run, 60, "The driver answers questions, with no pool in between."
    ),
    "bench": Part(
        bench.run, 100, "The benchmark times the pool beside NVIDIA's allocators."
    ),
}
