"""Lets each of NVIDIA's libraries make the first call after a sleep.

A launch that did not wake the job would fault, since its pages are gone. It needs
POOL_SLEEP=auto and a short POOL_SLEEP_MS.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as distributed
from channel import IS_SIMULATED, require, say
from pool_stats import held_bytes

MIB = 1 << 20
SIDE = 512
BALLAST_BYTES = (128 if IS_SIMULATED else 2048) * MIB
SETTLED_S = 0.25
PATIENCE_S = 30


def fall_asleep() -> None:
    """NCCL's own buffers stay, so this waits until the figure stops falling."""
    torch.cuda.synchronize()
    deadline_s = time.monotonic() + PATIENCE_S
    earlier_bytes = None
    while (now_bytes := held_bytes()) >= BALLAST_BYTES or now_bytes != earlier_bytes:
        require(time.monotonic() < deadline_s, f"it still holds {now_bytes} bytes")
        earlier_bytes = now_bytes
        time.sleep(SETTLED_S)


def replay() -> Any:
    graph.replay()
    return replayed


def gather() -> Any:
    distributed.all_gather_into_tensor(gathered, rows)
    return gathered


host_ballast = torch.empty(BALLAST_BYTES // 8, dtype=torch.int64).random_()
ballast = host_ballast.cuda()
rows = torch.randint(-2, 3, (SIDE, SIDE)).float().cuda()
gathered = torch.empty_like(rows)
images, filters = rows.view(4, 16, 64, 64), rows[:16, :144].reshape(16, 16, 3, 3)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    replayed = rows + 1

calls: dict[str, Callable[[], Any]] = {
    "the runtime": lambda: rows * 2,
    "cuBLAS": lambda: rows @ rows,
    "cuBLASLt": lambda: torch.addmm(rows[0], rows, rows),
    "cuDNN": lambda: torch.conv2d(images, filters),
    "a graph": replay,
}
if not IS_SIMULATED:
    calls["cuFFT"] = lambda: torch.fft.rfft(rows).real
if distributed.is_nccl_available():
    distributed.init_process_group(
        "nccl", store=distributed.HashStore(), rank=0, world_size=1
    )
    calls["NCCL"] = gather

computed = {}
for name, call in calls.items():
    say(call=name)
    output = call()
    wanted = output.cpu()
    output.zero_()
    fall_asleep()
    computed[f"{name} gives the same result after a sleep"] = torch.equal(
        call().cpu(), wanted
    )
require(torch.equal(ballast.cpu(), host_ballast), "a tensor lost its data")
if distributed.is_initialized():
    distributed.destroy_process_group()
say(torch=torch.__version__, computed=computed, ballast=BALLAST_BYTES)
