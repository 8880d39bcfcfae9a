"""Captures a graph of kernels and copies, and replays it between other allocations."""

from __future__ import annotations

import time
from typing import Any

import cap
import torch
from channel import require, say

SIDE = 1024
REST_S = 0.3


def small_integers() -> Any:
    """Their sums are exact in any order, so the CPU can check them."""
    return torch.randint(-2, 3, (SIDE, SIDE)).float()


def forward(rows: Any, weights: Any) -> Any:
    return (rows @ weights).relu() + rows


cap.fill(
    lambda: torch.empty(cap.PIECE_BYTES, dtype=torch.uint8, device="cuda"),
    torch.cuda.OutOfMemoryError.__name__,
)
torch.cuda.empty_cache()
host_weights = small_integers()
weights, rows = host_weights.cuda(), small_integers().cuda()

# cuBLAS must have run on the stream before it is captured there.
stream = torch.cuda.Stream()
torch.cuda.synchronize()
with torch.cuda.stream(stream):
    forward(rows, weights)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph, stream=stream):
    product = forward(rows, weights)
    time.sleep(REST_S)
    copy = rows.clone().clone()

are_right = []
for size_mib in 300, 20, 700:
    bystander = torch.empty(size_mib << 20, dtype=torch.uint8, device="cuda")
    marks = torch.randint(256, (16 << 20,), dtype=torch.uint8)
    bystander[: len(marks)].copy_(marks)
    host_rows = small_integers()
    rows.copy_(host_rows)
    time.sleep(REST_S)
    graph.replay()
    require(torch.equal(copy.cpu(), host_rows), "the graph's copy is wrong")
    require(
        torch.equal(bystander[: len(marks)].cpu(), marks), "a replay spoiled a tensor"
    )
    are_right.append(torch.equal(product.cpu(), forward(host_rows, host_weights)))
    del bystander
say(torch=torch.__version__, computed={"replays equal the CPU's": all(are_right)})
